//! Whether a value is a secret, or code, a placeholder or a word.

use super::names::Secrecy;

/// How far a rule reads before it knows whether it has a secret.
pub const REACH: usize = 256;

/// What follows a secret's name in type annotations, schemas and plain English.
const WORDS: [&str; 32] = [
    "any",
    "bool",
    "boolean",
    "bytes",
    "data",
    "empty",
    "false",
    "hidden",
    "incorrect",
    "input",
    "int",
    "invalid",
    "missing",
    "nil",
    "no",
    "none",
    "null",
    "number",
    "object",
    "optional",
    "required",
    "str",
    "string",
    "text",
    "true",
    "undefined",
    "unknown",
    "unset",
    "value",
    "varchar",
    "yes",
    "redacted",
];

/// The end of the run of wanted bytes at `start`, looking at no more than `limit` of them.
pub fn run(text: &[u8], start: usize, limit: usize, is_wanted: impl Fn(u8) -> bool) -> usize {
    start + text[start..].iter().take(limit).take_while(|byte| is_wanted(**byte)).count()
}

pub fn contains(text: &[u8], word: &str) -> bool {
    let word = word.as_bytes();
    text.windows(word.len()).any(|window| window[0] | 0x20 == word[0] | 0x20 && window.eq_ignore_ascii_case(word))
}

pub fn is_word(value: &[u8]) -> bool {
    WORDS.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
}

pub fn has_letter_and_digit(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_digit) && value.iter().any(u8::is_ascii_alphabetic)
}

/// A variable, a template or a mask in the place of a secret.
pub fn is_placeholder(value: &[u8]) -> bool {
    match value {
        [] | [b'$', b'{' | b'(', ..] | [b'{', b'{', ..] | [b'#', b'{', ..] | [b'%', b's' | b'v'] | [b'%', b'(', ..] => {
            true
        }
        [b'<', .., b'>'] | [b'{', .., b'}'] | [b'[', .., b']'] | [b'%', .., b'%'] => true,
        [b'$', name @ ..] => {
            let is_constant = name.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
            is_constant || name.iter().all(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'_' | b':'))
        }
        _ => value.iter().all(|byte| matches!(byte, b'*' | b'.' | b'x' | b'X' | b'-' | b' ')),
    }
}

/// Whether it switches between digits and letters, or between cases, more often than a name does.
pub fn looks_random(value: &[u8]) -> bool {
    let pairs = || value.iter().zip(value.iter().skip(1));
    let digit_switches = pairs()
        .filter(|(a, b)| a.is_ascii_digit() & b.is_ascii_alphabetic() | a.is_ascii_alphabetic() & b.is_ascii_digit());
    let case_switches = pairs().filter(|(a, b)| a.is_ascii_lowercase() & b.is_ascii_uppercase());
    value.len() >= 8 && digit_switches.count() >= 3 || value.len() >= 16 && 5 * case_switches.count() >= value.len()
}

/// Whether it mixes cases and digits as only a password generator does.
pub fn looks_generated(value: &[u8]) -> bool {
    // Digits, capitals and small letters differ in these bits.
    let kind = |byte: &u8| byte >> 5;
    if value.len() < 10 || !value.iter().any(u8::is_ascii_uppercase) {
        return false;
    }
    let count = |(count, switches, last), kind| (count + 1, switches + usize::from(count > 0 && kind != last), kind);
    let (count, switches, _) =
        value.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(kind).fold((0, 0, 0), count);
    count >= 10 && 2 * switches >= count
}

/// For a value that is merely near a secret's name, and so has to speak for itself.
pub fn is_telling(secrecy: Secrecy, value: &[u8]) -> bool {
    let is_mixed = value.iter().any(u8::is_ascii_lowercase)
        && value.iter().any(|byte| byte.is_ascii_uppercase() || b"!@#$%^&*".contains(byte));
    let is_plain =
        || !value.iter().any(|byte| b" ({[<".contains(byte)) && !contains(value, "pass") && !contains(value, "secret");
    let is_strong = match secrecy {
        Secrecy::Password => value.len() >= 8 && has_letter_and_digit(value) && (is_mixed || looks_random(value)),
        Secrecy::Credential if looks_generated(value) => true,
        Secrecy::Credential | Secrecy::Possible => {
            value.len() >= 20 && (looks_generated(value) || secrecy == Secrecy::Credential && looks_random(value))
        }
        _ => false,
    };
    is_strong && is_plain() && is_secret_literal(secrecy, value)
}

/// `ACCESS_TOKEN = "access_token"` defines a name.
fn is_own_name(value: &[u8]) -> bool {
    let ends_with = |word: &str| {
        value.len() >= word.len() && value[value.len() - word.len()..].eq_ignore_ascii_case(word.as_bytes())
    };
    !value.iter().any(u8::is_ascii_digit)
        && value.len() <= 20
        && !value.contains(&b'-')
        && ["token", "key", "_secret"].into_iter().any(ends_with)
}

/// For a value that is certainly a literal, since it is quoted or in an environment file.
pub fn is_secret_literal(secrecy: Secrecy, value: &[u8]) -> bool {
    if is_placeholder(value) || is_word(value) {
        return false;
    }
    let is_one_word = !value.iter().any(u8::is_ascii_whitespace);
    let is_location = [&b"/"[..], b"./", b"~/", b"http://", b"https://"].iter().any(|start| value.starts_with(start))
        && !looks_random(value);
    // `API_KEY` names a variable.
    let is_variable = value.contains(&b'_') && value.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_');
    let is_version =
        value.contains(&b'.') && value.iter().all(|byte| byte.is_ascii_digit() || b".^~>=*x".contains(byte));
    let is_code = value.len() <= 10 && value.starts_with(b"0x");
    let is_example = value.len() > 5 && value[..4].eq_ignore_ascii_case(b"your") && !has_letter_and_digit(value);
    match secrecy {
        _ if is_location || is_variable || is_version || is_code || is_example => false,
        Secrecy::Phrase => value.split(|byte| *byte == b' ').count() >= 12,
        Secrecy::Password => {
            let is_label = ["password", "secret"].iter().any(|word| {
                value.eq_ignore_ascii_case(word.as_bytes()) && value[0].is_ascii_uppercase()
                    || !is_one_word && contains(value, word)
            });
            !is_label || value.iter().any(u8::is_ascii_digit) && is_one_word
        }
        Secrecy::Credential => is_one_word && value.len() >= 6 && !is_own_name(value) || value.starts_with(b"-----"),
        Secrecy::Possible => {
            is_one_word
                && (!value.contains(&b':') || value.starts_with(b"base64:"))
                && (looks_random(value)
                    || value.len() >= 20 && value.iter().all(u8::is_ascii_alphanumeric) && has_letter_and_digit(value))
        }
        Secrecy::Authorization => {
            let credential = value.rsplit(|byte| *byte == b' ').next().unwrap_or(value);
            !value.to_ascii_lowercase().starts_with(b"bearer ") && is_token(credential)
        }
        Secrecy::Cookie => value.contains(&b'=') && looks_random(value),
    }
}

/// For what follows `Bearer` or `Basic`, which in prose is an ordinary word.
pub fn is_token(value: &[u8]) -> bool {
    let is_prose = value.len() < 20 && value.iter().skip(1).all(|byte| byte.is_ascii_lowercase() || *byte == b'-');
    let is_name = value.iter().all(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'-' | b'.'))
        && contains(value, "token");
    value.len() >= 6 && !is_prose && !is_name && is_secret_literal(Secrecy::Credential, value)
}

pub fn is_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

pub fn is_base64_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// Whether a word starts here, also after `\n`, `%20` or a terminal colour.
pub fn starts_word(text: &[u8], at: usize) -> bool {
    match text[..at] {
        [.., b'\\', _]
        | [.., b'%', _, _]
        | [.., b'[' | b';', b'0'..=b'9', b'm']
        | [.., b'[' | b';', _, b'0'..=b'9', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}
