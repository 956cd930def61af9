//! The tokens of one line.

use std::borrow::Cow;
use std::str::FromStr;

use crate::Error;

pub(super) fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-' | '+' | '/')
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    number: usize,
    line: &'a str,
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(number: usize, line: &'a str) -> Self {
        Self { number, line, rest: line.trim_start() }
    }

    pub(super) fn error(&self, message: impl Into<String>) -> Error {
        let column = self.line[..self.line.len() - self.rest.len()].chars().count() + 1;
        Error::Syntax { line: self.number, column, message: message.into() }
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        let found: String =
            self.rest.split_whitespace().take(1).flat_map(str::chars).take(24).collect();
        if self.at_end() {
            self.error(format!("expected {what}, found the end of the line"))
        } else {
            self.error(format!("expected {what}, found {found:?}"))
        }
    }

    fn advance(&mut self, bytes: usize) {
        self.rest = self.rest[bytes..].trim_start();
    }

    pub(super) fn at_end(&self) -> bool {
        self.rest.is_empty() || self.at("#")
    }

    pub(super) fn at(&self, symbol: &str) -> bool {
        self.rest.starts_with(symbol)
    }

    pub(super) fn eat(&mut self, symbol: &str) -> bool {
        let found = self.at(symbol);
        if found {
            self.advance(symbol.len());
        }
        found
    }

    pub(super) fn expect(&mut self, symbol: &str) -> Result<(), Error> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    pub(super) fn peek_word(&self) -> &'a str {
        &self.rest[..self.rest.find(|c| !is_word_char(c)).unwrap_or(self.rest.len())]
    }

    /// Takes the next word if it is `keyword`, in any letter case.
    pub(super) fn eat_word(&mut self, keyword: &str) -> bool {
        let found = self.peek_word().eq_ignore_ascii_case(keyword);
        if found {
            self.advance(keyword.len());
        }
        found
    }

    /// Takes the next word, which `meaning` must recognise.
    pub(super) fn word<T>(
        &mut self,
        what: &str,
        meaning: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T, Error> {
        let word = self.peek_word();
        let meant = meaning(word).ok_or_else(|| self.expected(what))?;
        self.advance(word.len());
        Ok(meant)
    }

    pub(super) fn number<T: FromStr>(&mut self) -> Result<T, Error> {
        self.word("a whole number in range", |word| word.parse().ok())
    }

    /// Calls `item` for each entry of a comma-separated list that ends with `close`.
    pub(super) fn list(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        while !self.eat(close) {
            item(self)?;
            if !self.eat(",") && !self.at(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(())
    }

    /// `%name` or `%"any name"`.
    pub(super) fn name(&mut self) -> Result<Cow<'a, str>, Error> {
        if !self.eat("%") {
            return Err(self.expected("a name such as `%x`"));
        }
        if self.at("\"") {
            return self.string();
        }
        self.word("a name", |word| (!word.is_empty()).then_some(word.into()))
    }

    /// A quoted string with Rust's escapes.
    pub(super) fn string(&mut self) -> Result<Cow<'a, str>, Error> {
        let mut rest =
            self.rest.strip_prefix('"').ok_or_else(|| self.expected("a quoted string"))?;
        let mut text = Cow::Borrowed("");
        loop {
            let end = rest.bytes().position(|byte| matches!(byte, b'"' | b'\\'));
            let end = end.ok_or_else(|| self.error("this string never ends"))?;
            text += &rest[..end];
            let (mark, after) = rest[end..].split_at(1);
            if mark == "\"" {
                self.rest = after.trim_start();
                return Ok(text);
            }
            let (escaped, after) = unescape(after).ok_or_else(|| {
                self.error(r#"this string has an escape other than \\ \" \n \r \t \0 \u{..}"#)
            })?;
            text.to_mut().push(escaped);
            rest = after;
        }
    }
}

/// The character that follows a backslash, and the text after it.
fn unescape(text: &str) -> Option<(char, &str)> {
    let mut chars = text.chars();
    let escaped = match chars.next()? {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        '0' => '\0',
        same @ ('\\' | '"') => same,
        'u' => {
            let (digits, after) = chars.as_str().strip_prefix('{')?.split_once('}')?;
            return Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, after));
        }
        _ => return None,
    };
    Some((escaped, chars.as_str()))
}
