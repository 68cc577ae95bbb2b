//! The question and the progress bars, through a pty.

use crate::support::*;

#[test]
fn anything_but_yes_changes_nothing() {
    let ns = running("decline", db(1, "standard"));
    for answer in [Some("n"), Some(""), None] {
        let mut terminal = Terminal::open(&ns, "resize db 2Gi");
        assert!(terminal.expect("Proceed? [y/N]").contains("storage: 2Gi"));
        match answer {
            Some(answer) => terminal.type_line(answer),
            None => terminal.ctrl_c(),
        }
        let rest = terminal.exits(3);
        assert!(
            rest.contains("nothing was changed") && rest.contains("\x1b[?25h"),
            "the cursor is back: {rest:?}"
        );
    }
    assert_eq!(request(&ns, "data-db-0"), "1Gi");
    assert_tidy(&ns);
}

#[test]
fn yes_goes_ahead_with_a_bar_for_each_claim() {
    let ns = running("accept", db(2, "standard"));
    let stall = ns.disk("data-db-0").stall();
    let mut terminal = Terminal::open(&ns, "resize db 2Gi");
    terminal.expect("Proceed? [y/N]");

    terminal.type_line("y");

    terminal.expect("data-db-0 [========>       ] growing the volume");
    terminal.expect("data-db-1 [                ] waiting its turn");
    drop(stall);
    terminal.exits(0);
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn a_plan_that_lacks_only_consent_to_a_restart_asks_for_it() {
    let ns = running("asks-restart", db(1, "standard"));
    let before = identities(&ns);
    let line = format!("migrate db 512Mi --image {}", ns.lab().mover_image());
    let question = "This plan stops running pods, as it says above. Allow that, and proceed? [y/N]";

    let mut terminal = Terminal::open(&ns, &line);
    assert!(!terminal.expect(question).contains("Blocked"));
    terminal.type_line("n");
    terminal.exits(3);
    // `--yes` answers only the plain question.
    assert!(Terminal::open(&ns, &format!("{line} --yes")).exits(3).contains("--allow-restart"));
    assert_eq!(identities(&ns), before);

    let mut terminal = Terminal::open(&ns, &line);
    terminal.expect(question);
    terminal.type_line("y");
    terminal.exits(0);
    assert_eq!(request(&ns, "data-db-0"), "512Mi");
}

#[test]
fn many_claims_share_one_bar() {
    let templates =
        (1..13).fold(db(1, "standard"), |set, index| set.template(&format!("t{index}"), "1Gi", "standard"));
    let ns = running("many", templates);
    let _stall = ns.disk("t1-db-0").stall();
    let sizes: String = (1..13).map(|index| format!(" t{index}=2Gi")).collect();

    let mut terminal = Terminal::open(&ns, &format!("resize db data=2Gi{sizes} -y"));

    terminal.expect("1 of 13 claims");
    terminal.ctrl_c();
    assert!(terminal.exits(4).contains("kubectl volume resume statefulset/db"));
}

#[test]
fn nobody_is_asked_about_a_plan_that_they_cannot_see() {
    let ns = running("redirected", db(1, "standard"));
    let mut terminal = Terminal::open(&ns, "resize db 2Gi -o json >/dev/null");
    assert!(terminal.expect("Proceed?").contains("data-db-0"));
    terminal.type_line("n");
    terminal.exits(3);
}
