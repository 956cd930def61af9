//! Edits a model in the text form so that it still parses, but holds values that no exporter writes.
//!
//! A size or type usually changes everywhere at once. The graph then stays consistent, and so gets
//! past the checks to the code behind them.

use fastrand::Rng;
use tosa_u55::Model;

const NUMBERS: &str = "0 1 2 3 4 5 7 8 9 15 16 17 31 32 33 47 62 63 64 127 128 255 256 513 8192 \
    16384 32767 65535 65536 65537 1048576 1073741824 2147483646 2147483647 4294967296 \
    9223372036854775807 -1 -2 -128 -32768 -2147483647 -2147483648 -9223372036854775808";

/// Words that can stand in for one another.
const FAMILIES: &[&str] = &[
    "bool i8 i16 i32",
    "bool i4 i8 i16 i32 i48 i64 f16 bf16 f32 f8e4m3 f8e5m2 f4e2m1 shape_t unknown_0",
    "add sub intdiv maximum minimum pow bitwise_and bitwise_or bitwise_xor logical_and logical_or \
     logical_xor logical_left_shift logical_right_shift arithmetic_right_shift",
    "equal greater greater_equal",
    "abs clz bitwise_not logical_not identity cast floor variable_read",
    "reduce_all reduce_any reduce_max reduce_min reduce_sum reduce_product reverse concat argmax",
    "conv2d conv3d depthwise_conv2d",
    "reshape tile table gather",
    "single_round double_round inexact_round unknown_0",
    "nearest bilinear",
    "true false",
    "input output",
];

/// Operators to add after a value `@x` of type `@t[@d]`. `@u` is any type and `@n` any number.
const ADDITIONS: &[&str] = &[
    "@y: @t[@d] = add @x, @x",
    "@y: @t[@d] = maximum @x, @t[@1](@n)",
    "@y: @t[@d] = intdiv @x, @t[@1](@n)",
    "@y: @t[@d] = bitwise_and @x, @yb: @t[@d]",
    "@y: @t[@d] = arithmetic_right_shift @x, @t[@1](@n) {round = false}",
    "@y: i32[@d] = mul @x, @t[@1](@n), i8(0)",
    "@y: @t[@d] = negate @x, @t(0), @t(0)",
    "@y: @t[@d] = clamp @x {min_val = -1, max_val = @n}",
    "@y: @t[@d] = table @x, @t[256](@n, 1, -7, ...)",
    "@y: @t[@d] = identity @x",
    "@y: @t[@d] = reverse @x {axis = 0}",
    "@y: @t[@d] = reshape @x, shape(@d)",
    "@y: @t[@1] = slice @x, shape(@0), shape(@1)",
    "@y: @u[@d] = cast @x",
    "@y: @u[@d] = rescale @x, i32(1073741824), i8(31), @t(0), @u(0) {rounding_mode = double_round}",
    "@y: bool[@d] = greater @x, @t[@1](@n)",
    "@y: @u[@d] = select @x, @ya: @u[@d], @u[@1](@n)",
    "@y: @t[@d] = select @yc: bool[@d], @x, @t[@1](@n)",
    "@y: @t[@r] = reduce_max @x {axis = 0}",
    "@y: @t[@r] = reduce_sum @x {axis = 0}",
];

/// `text` after a few edits, each of which parses.
pub fn mutate(text: &str, rng: &mut Rng) -> String {
    let mut text = text.to_string();
    let mut edits = rng.usize(1..4);
    for _ in 0..30 {
        let edited = match rng.u8(..10) {
            0..4 => replace_word(&text, rng, |word, rng| {
                word.parse::<i64>().ok().and_then(|_| any(NUMBERS, rng))
            }),
            4..6 => replace_word(&text, rng, |word, rng| {
                let has_word = |family: &&&str| family.split(' ').any(|it| it == word);
                any(rng.choice(FAMILIES.iter().filter(has_word).collect::<Vec<_>>())?, rng)
            }),
            6 => replace_word(&text, rng, |word, rng| {
                let mark = word.chars().next().filter(|it| ['%', '"'].contains(it))?;
                rng.choice(words(&text).filter(|it| it.starts_with(mark)).collect::<Vec<_>>())
            }),
            7 => restructure(&text, rng),
            _ => add_operator(&text, rng),
        };
        if let Some(edited) = edited.filter(|it| is_small(it) && Model::from_text(it).is_ok()) {
            text = edited;
            edits -= 1;
        }
        if edits == 0 {
            break;
        }
    }
    text
}

/// Whether every `...` stands for little, since filling large constants takes all the time.
fn is_small(text: &str) -> bool {
    text.match_indices("...").all(|(at, _)| {
        let dims = text[..at].rsplit('[').next().and_then(|it| it.split(']').next());
        let dims = dims.unwrap_or_default().split(',').filter_map(|it| it.trim().parse().ok());
        dims.fold(1, u64::saturating_mul) <= 1 << 17
    })
}

fn any<'a>(choices: &'a str, rng: &mut Rng) -> Option<&'a str> {
    rng.choice(choices.split(' ').collect::<Vec<_>>())
}

/// Words and the single characters between them, which together make up `text`.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = text.find(|c: char| !c.is_alphanumeric() && !"%\"_.-".contains(c));
        let first = text.chars().next()?.len_utf8();
        let word;
        (word, text) = text.split_at(end.unwrap_or(text.len()).max(first));
        Some(word)
    })
}

/// Replaces a word that `other` has a stand-in for: once, or in every type, or everywhere.
fn replace_word<'a>(
    text: &'a str,
    rng: &mut Rng,
    other: impl Fn(&str, &mut Rng) -> Option<&'a str>,
) -> Option<String> {
    let mut words: Vec<_> = words(text).collect();
    let mut places = rng.fork();
    let mut places = (0..100).filter_map(|_| places.choice(0..words.len()));
    let (at, new) = places.find_map(|at| Some((at, other(words[at], rng)?)))?;
    let (old, reach, mut in_type, mut before) = (words[at], rng.u8(..3), false, "");
    for word in &mut words {
        in_type = (in_type || *word == "[" && before != " ") && *word != "]";
        before = word;
        if *word == old && (reach == 2 || reach == 1 && in_type) {
            *word = new;
        }
    }
    words[at] = new;
    Some(words.concat())
}

/// Changes the rank of every type, a list's length, or the lines.
fn restructure(text: &str, rng: &mut Rng) -> Option<String> {
    let mut lines: Vec<_> = text.lines().collect();
    let (one, another) = (rng.choice(0..lines.len())?, rng.choice(0..lines.len())?);
    match rng.u8(..5) {
        0 => lines.insert(one, lines[another]),
        1 => drop(lines.remove(one)),
        2 => lines.swap(one, another),
        3 => {
            let new = format!("[{},", any(NUMBERS, rng)?);
            return Some(text.replace(" [", "\0").replace('[', &new).replace('\0', " ["));
        }
        _ => {
            let (comma, _) = rng.choice(text.match_indices(',').collect::<Vec<_>>())?;
            let end = comma + 1 + text[comma + 1..].find([',', ']', ')', '}', '\n'])?;
            let item = &text[comma..end];
            return Some([&text[..comma], &item.repeat(2 * rng.usize(..2)), &text[end..]].concat());
        }
    }
    Some(lines.join("\n") + "\n")
}

/// Feeds a value to a new operator, whose result joins the outputs or takes that value's place.
fn add_operator(text: &str, rng: &mut Rng) -> Option<String> {
    let (colon, _) = rng.choice(text.match_indices(": ").collect::<Vec<_>>())?;
    let name = &text[text[..colon].rfind('%')?..colon];
    let (dtype, dims) = text[colon + 2..].split_once(']')?.0.split_once('[')?;
    let sizes: Vec<_> = dims.split_terminator(',').collect();
    let result = format!("%n{}", rng.u16(..));
    let line = rng
        .choice(ADDITIONS)?
        .replace("@x", name)
        .replace("@y", &result)
        .replace("@t", dtype)
        .replace("@d", dims)
        .replace("@0", &vec!["0"; sizes.len()].join(","))
        .replace("@1", &vec!["1"; sizes.len()].join(","))
        .replace("@r", &[&["1"], sizes.get(1..).unwrap_or_default()].concat().join(","))
        .replace("@u", any(FAMILIES[0], rng)?)
        .replace("@n", any(NUMBERS, rng)?);
    let end = colon + text[colon..].find('\n')?;
    let rest = text[end..].replacen(&format!("output {name}\n"), "", rng.usize(..2));
    Some(format!("{}\n{line}\noutput {result}{rest}", &text[..end]))
}
