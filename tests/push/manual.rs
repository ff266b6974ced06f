//! The help, the completions and the man pages.

use std::fs;
use std::process::Command;

use crate::support::case::{Case, stderr};

#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", stderr(&output));
    String::from_utf8(output.stdout).unwrap()
}

fn commands(case: &Case) -> Vec<String> {
    let help = printed(&mut case.turnlake("--help"));
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|name| !["", "help"].contains(name)).map(str::to_owned).collect();
    assert!(["export", "push", "man"].iter().all(|name| names.iter().any(|found| found == name)), "{help}");
    names
}

#[test]
fn every_command_has_an_example_whose_flags_exist() {
    let case = Case::new();
    for name in commands(&case) {
        let help = printed(case.turnlake(&name).arg("--help"));
        let (flags, examples) = help.split_once("\nExample").expect(&name);
        assert!(examples.contains(&format!("turnlake {name}")), "{help}");
        for flag in examples.split_whitespace().filter(|word| word.starts_with("--")) {
            assert!(flags.split_whitespace().any(|word| word == flag), "{name} has no {flag}");
        }
    }
}

#[test]
fn every_command_has_a_man_page_with_its_example() {
    let case = Case::new();
    printed(case.turnlake("man").arg("share/man1"));
    let page = |name: &str| fs::read_to_string(case.home.path().join(format!("share/man1/{name}.1"))).unwrap();
    for name in commands(&case) {
        assert!(page("turnlake").contains(&format!("turnlake\\-{name}(1)")), "{name}");
        assert!(page(&format!("turnlake-{name}")).contains("\nExample"), "{name}");
    }
}

#[test]
fn every_shell_learns_the_commands_and_their_flags() {
    let case = Case::new();
    let words = [commands(&case), vec!["allow-unredacted".to_owned()]].concat();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = printed(case.turnlake("completions").arg(shell));
        assert!(words.iter().all(|word| script.contains(word)), "{shell}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn bash_completes_a_flag() {
    let script = printed(Case::new().turnlake("completions").arg("bash"));
    let ask = "COMP_WORDS=(turnlake push --take); COMP_CWORD=2; _turnlake turnlake --take push; echo ${COMPREPLY[@]}";
    assert_eq!(printed(Command::new("/bin/bash").env_clear().args(["--norc", "-c", &(script + ask)])), "--take-over\n");
}
