//! A secret's name, a separator and a value: in code, JSON, YAML, XML, `.env` files, flags and queries.

use std::ops::Range;

use super::names::{self, Secrecy};
use super::syntax::{Separator, name_around, next_line, separator, skip_spaces};
use super::values::{
    self, REACH, contains, has_letter_and_digit, is_placeholder, is_secret_literal, is_telling, looks_generated,
    looks_random, run,
};

const MAX_QUOTED: usize = 8192;

struct Assignment<'a> {
    text: &'a [u8],
    name: Range<usize>,
    secrecy: Secrecy,
    separator: Separator,
}

pub fn find(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
    let name = name_around(text, trigger);
    let is_in_query =
        matches!(text[..name.start].last(), Some(b'?' | b'&')) && matches!(&text[name.clone()], b"key" | b"sig");
    let secrecy = if is_in_query { Secrecy::Possible } else { names::secrecy(&text[name.clone()])? };
    let assigned = separator(text, name.clone()).and_then(|(separator, value)| {
        let assignment = Assignment { text, secrecy, name: name.clone(), separator };
        assignment.quoted(value).unwrap_or_else(|| assignment.bare(value))
    });
    assigned.or_else(|| nearby(text, name.end, secrecy))
}

/// A value that is the next word, or any string in the rest of the statement: an argument, a
/// default, or one that a formatter moved to the next line.
fn nearby(text: &[u8], name_end: usize, secrecy: Secrecy) -> Option<Range<usize>> {
    let word = skip_spaces(text, name_end + if text[name_end..].starts_with(b" |") { 2 } else { 0 });
    let word = word..run(text, word, REACH, |byte| byte > b' ' && !b"\"'`\\,;)".contains(&byte));
    if word.start > name_end && is_telling(secrecy, &text[word.clone()]) && !is_expression(&text[word.clone()], false) {
        return Some(word);
    }
    // The name itself may be in quotes.
    let mut at = run(text, name_end, 1, |byte| matches!(byte, b'"' | b'\''));
    while at < text.len().min(name_end + 80) {
        match text[at] {
            quote @ (b'"' | b'\'') => {
                let value = at + 1..run(text, at + 1, REACH, |byte| byte != quote && byte >= b' ');
                let is_key = text[value.end..].get(1) == Some(&b':');
                if is_key || text.get(value.end) != Some(&quote) {
                    return None;
                }
                if is_telling(secrecy, &text[value.clone()]) {
                    return Some(value);
                }
                at = value.end + 1;
            }
            b'\r' | b'\n' if matches!(text[at - 1], b'=' | b'(') => at = next_line(text, at)?,
            b'\r' | b'\n' | b';' | b'}' => return None,
            _ => at += 1,
        }
    }
    None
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
        // Terraform shows the old value and the new.
        if text[end..].starts_with(b"\" -> \"") {
            end = run(text, end + 6, REACH, |byte| byte != b'"' && byte >= b' ');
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
            b',' | b'}' => !matches!(before, Some(b'"' | b'{')),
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
        if !is_secret_literal(self.secrecy, value) || self.separator == Separator::XmlTag && !after.starts_with(b"</") {
            return false;
        }
        let is_about_secrets =
            ["pass", "pwd", "secret", "token", "key", "hash"].iter().any(|word| contains(value, word));
        if looks_generated(value) && !is_about_secrets && !matches!(value.last(), Some(b'(')) {
            return true;
        }
        if b"{[<(|>".contains(&value[0])
            || value.starts_with(b"!!")
            || is_about_secrets && matches!(after, [b',' | b')', ..] | [b' ', b'}', ..])
        {
            return false;
        }
        let name = &self.text[self.name.clone()];
        let is_constant = !name.iter().any(u8::is_ascii_lowercase);
        let is_setting = self.separator == Separator::XmlTag
            || self.separator == Separator::Tight
                && (is_constant
                    || name.starts_with(b"--")
                    || matches!(self.text[..self.name.start].last(), Some(b'?' | b'&' | b';')));
        let ends_line = matches!(after, [] | [b'\n' | b'\r' | b'"' | b'\'', ..] | [b'\\', b'n', ..]);
        let is_setting = is_setting
            || self.separator == Separator::Colon
                && is_constant
                && ends_line
                && !is_about_secrets
                && !contains(value, "str");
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
        value.len() >= 4
            && !is_name
            && self.is_plain_password(value, ends_line, after.starts_with(b" "), is_about_secrets && !is_constant)
    }

    /// For `password: swordfish`, which only its place tells from `password: typed`.
    fn is_plain_password(&self, value: &[u8], ends_line: bool, ends_word: bool, is_about_secrets: bool) -> bool {
        if value.iter().all(u8::is_ascii_digit)
            || value[1..].iter().any(|byte| b"@#$%^!".contains(byte)) && !value.ends_with(b"!")
        {
            return true;
        }

        let is_camel_case = value.windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
        if is_about_secrets
            || contains(value, "str")
            || is_camel_case && self.separator != Separator::Tight
            || !value[0].is_ascii_alphabetic()
        {
            return false;
        }
        let before = self.text[..self.name.start].last();
        match self.separator {
            Separator::Tight => ends_line || ends_word,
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
    // In a settings file, only a path through one of these is code.
    let is_dotted = is_dotted
        && (!is_setting
            || ["env", "os", "self", "conf", "cfg", "setting", "secret", "var", "arg", "pass", "key", "token"]
                .iter()
                .any(|word| contains(path, word)));
    match value[path.len()..] {
        [b'(' | b'[' | b'<', ..] | [b'!', b'(', ..] | [b'-', b'>', ..] => {
            !is_setting || is_dotted || matches!(value.last(), Some(b'(' | b'[' | b']'))
        }
        [] | [b',' | b')' | b';' | b'}' | b'!' | b'|' | b'&', ..] => is_dotted || values::is_word(path),
        _ => false,
    }
}
