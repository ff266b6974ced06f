//! A secret's name, a separator and a value: in code, JSON, YAML, XML, `.env` files, flags and queries.

use std::ops::Range;

use super::names::{self, Secrecy, is_name_byte};
use super::values::{
    self, REACH, contains, has_letter_and_digit, is_placeholder, is_secret_literal, looks_random, run,
};

const MAX_NAME: usize = 48;
const MAX_QUOTED: usize = 8192;

#[derive(Clone, Copy, PartialEq)]
enum Separator {
    /// `=` with no spaces, as in a shell or a URL, or the space after a flag.
    Tight,
    Equals,
    Colon,
    /// "is", in a sentence.
    Prose,
    XmlTag,
}

struct Assignment<'a> {
    text: &'a [u8],
    name: Range<usize>,
    secrecy: Secrecy,
    separator: Separator,
}

pub fn find(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
    let end = run(text, trigger.end, MAX_NAME, is_name_byte);
    let mut start = trigger.start
        - text[..trigger.start].iter().rev().take(MAX_NAME).take_while(|byte| is_name_byte(**byte)).count();
    // In JSON text, a name may follow `\n`.
    if start > 0 && text[start - 1] == b'\\' && matches!(text[start], b'n' | b't' | b'r') {
        start += 1;
    }
    let (separator, value) = separator(text, start..end)?;
    let assignment = Assignment { text, secrecy: names::secrecy(&text[start..end])?, name: start..end, separator };
    assignment.quoted(value).unwrap_or_else(|| assignment.bare(value))
}

fn skip_spaces(text: &[u8], at: usize) -> usize {
    run(text, at, 40, |byte| matches!(byte, b' ' | b'\t'))
}

/// What follows the name, and where the value starts.
fn separator(text: &[u8], name: Range<usize>) -> Option<(Separator, usize)> {
    let closed = run(text, name.end, 5, |byte| matches!(byte, b'"' | b'\'' | b'\\' | b']' | b'`' | b'*'));
    let at = skip_spaces(text, closed);
    let (separator, length) = match text[at..] {
        [b'=', b'=' | b'~', ..] | [b':', b':', ..] => return None,
        [b'=', b'>', ..] | [b':' | b'?', b'=', ..] => (Separator::Equals, 2),
        [b'=', next, ..] if at == name.end && next != b' ' => (Separator::Tight, 1),
        [b'=', ..] => (Separator::Equals, 1),
        [b':', b'*', b'*', b' ', ..] => (Separator::Colon, 3),
        [b':', ..] => return Some(after_type(text, at + 1).unwrap_or((Separator::Colon, skip_spaces(text, at + 1)))),
        [b'>', ..] if text[..name.start].ends_with(b"<") => (Separator::XmlTag, 1),
        [b'i', b's', b' ', ..] if at > closed => (Separator::Prose, 3),
        [next, ..] if at == name.end + 1 && next != b'-' && text[name.start..].starts_with(b"--") => {
            (Separator::Prose, 0)
        }
        _ => return value_field(text, at),
    };
    Some((separator, skip_spaces(text, at + length)))
}

/// `password: str = "…"`
fn after_type(text: &[u8], at: usize) -> Option<(Separator, usize)> {
    let is_type_byte = |byte: u8| byte.is_ascii_alphabetic() || matches!(byte, b'&' | b'[' | b']' | b'|' | b' ' | b'?');
    let end = run(text, at, 32, is_type_byte);
    (text[end - 1] == b' ' && text[end..].starts_with(b"= ")).then(|| (Separator::Equals, skip_spaces(text, end + 1)))
}

/// `name: DB_PASSWORD` with `value: …` next, as Kubernetes and container definitions have it.
fn value_field(text: &[u8], at: usize) -> Option<(Separator, usize)> {
    let start = run(text, at, 40, |byte| byte.is_ascii_whitespace() || matches!(byte, b',' | b'"'));
    let rest = text[start..].strip_prefix(b"value")?;
    let rest = rest.strip_prefix(b"\"").unwrap_or(rest);
    matches!(rest.first(), Some(b':' | b'='))
        .then(|| (Separator::Colon, skip_spaces(text, text.len() - rest.len() + 1)))
}

impl Assignment<'_> {
    /// `None` if the value is not in quotes.
    fn quoted(&self, at: usize) -> Option<Option<Range<usize>>> {
        let text = self.text;
        let at = at + usize::from(matches!(text[at..], [b'b' | b'r' | b'u', b'"' | b'\'', ..]));
        let start = run(text, at, 3, |byte| byte == b'\\') + 1;
        let quote = text.get(at..start).filter(|quote| matches!(quote.last(), Some(b'"' | b'\'' | b'`')))?;
        // The quote that ends a string with the name in it: `print("password: " + typed)`.
        let opens_code = matches!(text[start..], [b' ' | b')' | b',' | b'+' | b';' | b'}' | b']' | b'\n', ..]);
        let is_field = text[..self.name.start].ends_with(quote) && text[self.name.end..].starts_with(quote);
        if opens_code && !is_field {
            return Some(None);
        }
        let mut end = start;
        while !text[end..].starts_with(quote) {
            end += if text[end..].starts_with(b"\\") && quote.len() == 1 { 2 } else { 1 };
            if end >= text.len() || text[end] == b'\n' || end - start > MAX_QUOTED {
                // The line was cut short.
                return Some(self.bare(start));
            }
        }
        let value = &text[start..end];
        let is_secret = is_secret_literal(self.secrecy, value)
            && (self.separator != Separator::Prose || has_letter_and_digit(value));
        Some(is_secret.then(|| self.without_scheme(start..end)))
    }

    fn without_scheme(&self, value: Range<usize>) -> Range<usize> {
        let space = self.text[value.clone()]
            .iter()
            .rposition(|byte| *byte == b' ')
            .filter(|_| self.secrecy == Secrecy::Authorization);
        space.map_or(value.start, |space| value.start + space + 1)..value.end
    }

    fn bare(&self, mut start: usize) -> Option<Range<usize>> {
        let text = self.text;
        if self.secrecy == Secrecy::Authorization {
            let scheme = run(text, start, 12, |byte| byte.is_ascii_alphabetic());
            start = if text[scheme..].starts_with(b" ") { scheme + 1 } else { start };
        }
        let before = text[..self.name.start].last().copied();
        let is_value_byte = |byte: u8| match byte {
            b'"' | b'\'' | b'`' | b'\\' => false,
            b' ' => self.secrecy == Secrecy::Cookie,
            b'&' => !matches!(before, Some(b'?' | b'&')),
            b';' => before != Some(b';'),
            b'<' => self.separator != Separator::XmlTag,
            b',' | b'}' => before != Some(b'"'),
            _ => !byte.is_ascii_control() && (byte.is_ascii() || self.separator == Separator::Tight),
        };
        let trimmed =
            |end: usize| end - text[start..end].iter().rev().take_while(|byte| b",;)}.".contains(byte)).count();
        let end = run(text, start, REACH, is_value_byte);
        if is_placeholder(&text[start..end]) || !self.is_secret(&text[start..trimmed(end)], &text[trimmed(end)..]) {
            return None;
        }
        Some(start..trimmed(run(text, end, usize::MAX, is_value_byte)))
    }

    /// A value without quotes is as often code as it is a secret.
    fn is_secret(&self, value: &[u8], after: &[u8]) -> bool {
        if !is_secret_literal(self.secrecy, value) || matches!(value[0], b'{' | b'[' | b'<' | b'(' | b'|' | b'>') {
            return false;
        }
        let name = &self.text[self.name.clone()];
        let is_constant = !name.iter().any(u8::is_ascii_lowercase);
        let is_setting = self.separator == Separator::XmlTag
            || self.separator == Separator::Tight
                && (is_constant
                    || name.starts_with(b"--")
                    || matches!(self.text[..self.name.start].last(), Some(b'?' | b'&' | b';')));
        if is_expression(value, is_setting) {
            return false;
        }
        if is_setting || matches!(self.secrecy, Secrecy::Authorization | Secrecy::Cookie) {
            return true;
        }
        let is_name = value.contains(&b'_') && value.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        if has_letter_and_digit(value) {
            return looks_random(value) || value.len() >= 6 && !(is_name && self.separator == Separator::Equals);
        }
        if self.secrecy != Secrecy::Password || self.separator == Separator::Prose {
            return looks_random(value);
        }
        value.len() >= 4 && !is_name && self.is_plain_password(value, after, is_constant)
    }

    /// For `password: swordfish`, which only its place tells from `password: typed`.
    fn is_plain_password(&self, value: &[u8], after: &[u8], is_constant: bool) -> bool {
        if value.iter().all(u8::is_ascii_digit)
            || value[1..].iter().any(|byte| b"@#$%^!".contains(byte)) && !value.ends_with(b"!")
        {
            return true;
        }
        let is_about_secrets =
            !is_constant && ["pass", "pwd", "secret", "str", "key", "hash"].iter().any(|word| contains(value, word));
        let is_camel_case = value.windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
        if is_about_secrets || is_camel_case && self.separator != Separator::Tight || !value[0].is_ascii_alphabetic() {
            return false;
        }
        let ends_line = matches!(after, [] | [b'\n' | b'\r' | b'"' | b'\'', ..] | [b'\\', b'n', ..]);
        let before = self.text[..self.name.start].last();
        match self.separator {
            Separator::Tight => ends_line || after.starts_with(b" "),
            Separator::Colon => ends_line,
            _ => ends_line && matches!(before, None | Some(b'\n')),
        }
    }
}

/// A call, an index, a generic type or a dotted path.
fn is_expression(value: &[u8], is_setting: bool) -> bool {
    let value = value
        .strip_prefix(b"&")
        .or(value.strip_prefix(b"*"))
        .or(value.strip_prefix(b"$"))
        .or(value.strip_prefix(b"@"))
        .unwrap_or(value);
    let path = &value[..run(value, 0, REACH, |byte| byte.is_ascii_alphanumeric() || b"_.:?".contains(&byte))];
    let mut segments = path.split(|byte| b".:?".contains(byte)).filter(|segment| !segment.is_empty());
    let is_identifier = |segment: &[u8]| !segment[0].is_ascii_digit() && !looks_random(segment);
    let Some(first) = segments.next().filter(|first| is_identifier(first)) else { return false };
    let is_dotted =
        !first.iter().any(u8::is_ascii_digit) && segments.clone().next().is_some() && segments.all(is_identifier);
    match value[path.len()..] {
        [b'(' | b'[' | b'<', ..] | [b'!', b'(', ..] | [b'-', b'>', ..] => {
            !is_setting || is_dotted || matches!(value.last(), Some(b'(' | b'[' | b']'))
        }
        [] | [b',' | b')' | b';' | b'}' | b'!' | b'|' | b'&', ..] => is_dotted || values::is_word(path),
        _ => false,
    }
}
