//! What printing C and printing Rust have in common.

use itertools::Itertools;

use crate::cpu::expr::{Expr, Operator};
use crate::cpu::word::Type;
use crate::ir::HashSet;

const WIDTH: usize = 100;

/// Indented lines.
#[derive(Default)]
pub(super) struct Lines {
    pub text: String,
    depth: usize,
}

impl Lines {
    /// `head(parameters)tail`, with a line for each parameter if one is too short for all.
    pub(super) fn signature(&mut self, head: &str, parameters: &[String], tail: &str) {
        let line = format!("{head}({}){tail}", parameters.join(", "));
        if line.len() <= WIDTH {
            return self.push(line);
        }
        self.push(format!("{head}("));
        self.text += &textwrap::indent(&parameters.join(",\n"), "    ");
        self.push(format!("){tail}"));
    }

    /// The elements of an array, each with a comma.
    pub(super) fn list(&mut self, elements: impl Iterator<Item = String>) {
        for row in &elements.chunks(6) {
            self.push(format!("{},", row.format(", ")));
        }
    }

    /// A closing bracket at the start and an opening one at the end change the indentation.
    pub(super) fn push(&mut self, line: impl AsRef<str>) {
        let line = line.as_ref();
        self.depth -= usize::from(line.starts_with(['}', ']']));
        let (first, later) = ("    ".repeat(self.depth), "    ".repeat(self.depth + 1));
        let options = textwrap::Options::new(WIDTH.max(later.len() + WIDTH / 2))
            .initial_indent(&first)
            .subsequent_indent(&later)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        if !line.is_empty() {
            self.text += &textwrap::fill(line, options);
        }
        self.text.push('\n');
        self.depth += usize::from(line.ends_with(['{', '[']));
    }
}

/// `a + b`, with `print` for the operands. Brackets go wherever a reader might doubt.
pub(super) fn infix(
    operator: Operator,
    [a, b]: &[Expr; 2],
    print: impl Fn(&Expr) -> String,
    is_loose: impl Fn(&Expr) -> bool,
) -> String {
    let logical = a.kind() == Type::Bool;
    let operand = |operand: &Expr, is_left: bool| {
        let is_bare = match *operand {
            Expr::Binary(inner, _) => match (level(inner), level(operator)) {
                (Some(own), Some(outer)) => own > outer || (own == outer && is_left),
                (Some(_), None) => operator.compares(),
                _ if !logical || operator.compares() => false,
                _ => inner.compares() || (inner == operator && is_left),
            },
            Expr::Negate(_) => !operator.compares(),
            _ => !is_loose(operand),
        };
        if is_bare { print(operand) } else { format!("({})", print(operand)) }
    };
    let symbol = match operator {
        Operator::Add => "+",
        Operator::Sub => "-",
        Operator::Mul => "*",
        Operator::Div => "/",
        Operator::Rem => "%",
        Operator::Shl => "<<",
        Operator::Shr => ">>",
        Operator::And if logical => "&&",
        Operator::And => "&",
        Operator::Or if logical => "||",
        Operator::Or => "|",
        Operator::Xor => "^",
        Operator::Equal => "==",
        Operator::Unequal => "!=",
        Operator::Less => "<",
        Operator::Greater => ">",
        Operator::AtLeast => ">=",
    };
    format!("{} {symbol} {}", operand(a, true), operand(b, false))
}

/// The precedence of arithmetic, on which both languages agree.
fn level(operator: Operator) -> Option<u8> {
    match operator {
        Operator::Add | Operator::Sub => Some(1),
        Operator::Mul | Operator::Div | Operator::Rem => Some(2),
        _ => None,
    }
}

/// The definitions in `source` that `code` needs, directly or not, in their order.
pub(super) fn definitions_for<'s>(code: &str, source: &'s str) -> Vec<&'s str> {
    let mut needed: HashSet<&str> = words(code).collect();
    let mut kept = Vec::new();
    for definition in source.trim_end().rsplit("\n\n") {
        let mut lines =
            definition.lines().filter(|line| !line.starts_with('/') && !line.starts_with(" *"));
        let head = lines.next().unwrap_or_default().trim_start_matches("pub(super) ");
        // A function's name comes before its parameters, and a type's at the end.
        let head =
            if head.ends_with(';') { head } else { head.split(['(', '<']).next().unwrap_or(head) };
        if words(head).last().is_some_and(|name| needed.contains(name)) {
            needed.extend(lines.flat_map(words));
            kept.push(definition);
        }
    }
    kept.reverse();
    kept
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty())
}
