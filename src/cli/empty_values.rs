//! Refuses an empty value for a flag of a command that writes. It usually comes from an unset shell variable, and
//! would widen what the command does: an empty selector matches everything.

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Command, Error};

pub(super) fn refuse(cli: &mut Command, matches: &ArgMatches) -> Result<(), Error> {
    let Some((name, values)) = matches.subcommand() else { return Ok(()) };
    let Some(command) = cli.find_subcommand_mut(name) else { return Ok(()) };
    let writes = command.get_arguments().any(|flag| flag.get_long() == Some("yes")) || name == "watch";
    if !writes {
        return Ok(());
    }
    // kubectl's own flags keep their meaning, and a bare `--snapshot` has an empty value.
    let is_exempt = |flag: &Arg| flag.is_global_set() || flag.get_long() == Some("snapshot");
    let is_empty = |flag: &Arg| {
        let mut given = values.get_raw(flag.get_id().as_str()).into_iter().flatten();
        given.any(|value| value.to_string_lossy().trim().is_empty())
    };
    let empty =
        command.get_arguments().filter(|flag| !is_exempt(flag) && is_empty(flag)).find_map(Arg::get_long);
    let Some(flag) = empty else { return Ok(()) };
    let message = format!("--{flag} is empty. Is a shell variable unset?");
    Err(command.error(ErrorKind::InvalidValue, message))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::args::Cli;

    fn is_refused(words: &[&str]) -> bool {
        let mut cli = Cli::command();
        let matches = cli.try_get_matches_from_mut([&["kubectl-volume"], words].concat());
        matches.is_err() || refuse(&mut cli, &matches.unwrap()).is_err()
    }

    #[test]
    fn every_flag_of_a_command_that_writes_refuses_an_empty_value() {
        let mut tried = 0;
        for command in Cli::command()
            .get_subcommands()
            .filter(|it| it.get_arguments().any(|flag| flag.get_id() == "yes"))
        {
            let targets: &[&str] = if command.get_name() == "rename" { &["a", "b"] } else { &[] };
            for flag in command.get_arguments().filter(|flag| flag.get_action().takes_values()) {
                let Some(long) = flag.get_long().filter(|long| *long != "snapshot") else { continue };
                for value in ["", " "] {
                    let flag = format!("--{long}={value}");
                    assert!(
                        is_refused(&[&[command.get_name(), &flag], targets].concat()),
                        "{} {flag}",
                        command.get_name()
                    );
                    tried += 1;
                }
            }
        }
        assert!(tried > 100);
    }

    #[test]
    fn reading_and_kubectls_own_flags_keep_their_meaning() {
        assert!(!is_refused(&["status", "-l", ""]));
        assert!(!is_refused(&["resize", "db", "2Gi", "--snapshot", "--context="]));
    }
}
