//! Which names of variables, fields and flags hold secrets.

use std::cell::Cell;

use crate::model::digest_of;

/// Pieces that such names contain, without the first letter where that covers two spellings.
pub const TRIGGERS: [&str; 25] = [
    "pass",
    "Pass",
    "PASS",
    "pwd",
    "Pwd",
    "PWD",
    "ecret",
    "ECRET",
    "oken",
    "OKEN",
    "key",
    "Key",
    "KEY",
    "_PAT",
    "psk",
    "sig=",
    "ature=",
    "MNEMO",
    "mnemo",
    "ookie",
    "redential",
    "REDENTIAL",
    "auth",
    "Auth",
    "AUTH",
];

pub const MAX_NAME: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrecy {
    /// Chosen by a person, so any literal may be one.
    Password,
    /// Issued by a service, under a name that leaves no doubt.
    Credential,
    /// The name has innocent uses too, so the value has to look random.
    Possible,
    /// An HTTP header whose value starts with a scheme.
    Authorization,
    Cookie,
    /// A wallet's recovery words.
    Phrase,
}

const PASSWORDS: [&str; 9] =
    ["storepass", "password", "passwd", "passphrase", "passcode", "pwd", "psk", "dbpass", "requirepass"];
const CREDENTIALS: [&str; 17] = [
    "secret",
    "apikey",
    "secretkey",
    "accesskey",
    "privatekey",
    "accountkey",
    "masterkey",
    "signingkey",
    "encryptionkey",
    "authkey",
    "licensekey",
    "subscriptionkey",
    "authtoken",
    "apitoken",
    "accesstoken",
    "refreshtoken",
    "sessiontoken",
];
const POSSIBLE: [&str; 6] = ["token", "credential", "credentials", "auth", "appkey", "signature"];
/// Endings that make a name one about a secret, not for one.
const ABOUT: [&str; 24] = [
    "id", "ids", "name", "file", "path", "dir", "url", "uri", "endpoint", "type", "arn", "ref", "count", "length",
    "limit", "tokens", "at", "expiry", "prefix", "header", "field", "pattern", "regex", "version",
];

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

/// The same few names keep coming, mostly in words such as "passed" and "keyboard", so the answers are remembered.
pub fn secrecy(name: &[u8]) -> Option<Secrecy> {
    const SLOTS: usize = 4096;
    thread_local!(static KNOWN: [Cell<(u64, Option<Secrecy>)>; SLOTS] = const { [const { Cell::new((0, None)) }; SLOTS] });
    let digest = digest_of(&[name]);
    KNOWN.with(|known| {
        let slot = &known[digest as usize % SLOTS];
        if slot.get().0 != digest {
            slot.set((digest, judge(name)));
        }
        slot.get().1
    })
}

fn judge(name: &[u8]) -> Option<Secrecy> {
    let flat: String = name
        .iter()
        .filter(|byte| byte.is_ascii_alphabetic())
        .map(|byte| char::from(byte.to_ascii_lowercase()))
        .collect();

    let ends_with = |endings: &[&str]| endings.iter().any(|ending| flat.ends_with(ending));
    let is_constant = !name.iter().any(u8::is_ascii_lowercase);
    let last_word = |word: &str| {
        let start = name.len().wrapping_sub(word.len());
        flat.ends_with(word)
            && name.get(start).is_some_and(|first| {
                start == 0 || !name[start - 1].is_ascii_alphabetic() || !is_constant && first.is_ascii_uppercase()
            })
    };
    if ends_with(&["authorization"]) {
        Some(Secrecy::Authorization)
    } else if matches!(&*flat, "cookie" | "setcookie") {
        Some(Secrecy::Cookie)
    } else if ends_with(&PASSWORDS) || flat == "secret" || last_word("pass") && is_constant && flat != "pass" {
        Some(Secrecy::Password)
    } else if flat.ends_with("mnemonic") {
        Some(Secrecy::Phrase)
    } else if ends_with(&CREDENTIALS) || is_constant && flat != "token" && last_word("token") {
        Some(Secrecy::Credential)
    } else if ends_with(&["publickey", "pagetoken", "cachekey"]) || ABOUT.iter().any(|word| last_word(word)) {
        None
    } else {
        let is_inside = PASSWORDS.iter().chain(&CREDENTIALS).any(|word| flat.contains(word))
            || is_constant && flat.contains("token");
        (is_inside
            || ends_with(&POSSIBLE)
            || last_word("pass")
            || is_constant && (last_word("key") || last_word("pat")))
        .then_some(Secrecy::Possible)
    }
}
