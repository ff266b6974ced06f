//! Commands that take a password without calling it one.

use std::ops::Range;

use memchr::{memchr, memmem};

use super::values::{REACH, is_placeholder, run};

/// A command, and what comes right before the password somewhere on its line.
const COMMANDS: [(&str, &[&str]); 7] = [
    ("curl ", &[" -u ", " --user "]),
    ("mysql", &[" -p"]),
    ("sshpass", &[" -p ", " -p"]),
    (" login ", &[" -p "]),
    ("redis-cli", &[" -a "]),
    ("sqlcmd", &[" -P "]),
    ("IDENTIFIED", &[" BY "]),
];

pub const TRIGGERS: [&str; 7] = {
    let mut triggers = [""; 7];
    let mut index = 0;
    while index < triggers.len() {
        triggers[index] = COMMANDS[index].0;
        index += 1;
    }
    triggers
};

pub fn find(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
    let (command, flags) = COMMANDS.iter().find(|(command, _)| command.as_bytes() == &text[trigger.clone()])?;
    let line = &text[trigger.end - 1..text.len().min(trigger.end + REACH)];
    let line = &line[..memchr(b'\n', line).unwrap_or(line.len())];
    let at = trigger.end - 1 + flags.iter().find_map(|flag| Some(memmem::find(line, flag.as_bytes())? + flag.len()))?;
    let quote = text.get(at).copied().filter(|byte| matches!(byte, b'"' | b'\''));
    let mut start = at + usize::from(quote.is_some());
    let is_value_byte =
        |byte: u8| quote.map_or(byte > b' ' && !b"\"'`\\".contains(&byte), |quote| byte != quote && byte >= b' ');
    let end = run(text, start, REACH, is_value_byte);
    if *command == "curl " {
        start += memchr(b':', &text[start..end])? + 1;
    }
    // `docker run --name mysql -p3306:3306`
    let is_ports = text[start..end].contains(&b':')
        && text[start..end].iter().all(|byte| byte.is_ascii_digit() || b":.".contains(byte));
    (end - start >= 3 && !is_placeholder(&text[start..end]) && !is_ports).then_some(start..end)
}
