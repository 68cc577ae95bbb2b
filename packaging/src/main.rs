use clap::Parser;

fn main() -> anyhow::Result<()> {
    for path in packaging::run(&packaging::Options::parse())? {
        println!("{}", path.display());
    }
    Ok(())
}
