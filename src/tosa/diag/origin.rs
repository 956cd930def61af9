//! Finds the line of the user's own source in an operator's location.

use std::fmt;

use serde_json::Value as Json;

/// Where an operator came from, as far as the exporter recorded it.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Origin {
    /// The Python or MLIR source file.
    pub file: Option<String>,
    /// The line in that file, counted from 1.
    pub line: Option<u32>,
    /// The column in that line, counted from 1.
    pub column: Option<u32>,
    /// The text of that line.
    pub code: Option<String>,
    /// The framework's name for the operator or layer, such as `aten.gt.Tensor`.
    pub name: Option<String>,
}

impl Origin {
    /// Reads ExecuTorch's debug JSON or an MLIR location. Any other text counts as a name.
    pub(crate) fn parse(location: &str) -> Option<Self> {
        let location = location.trim();
        // ExecuTorch writes its JSON bare, and a trip through MLIR wraps it in `loc("...")`.
        let origin = match serde_json::from_str(location) {
            Ok(json @ Json::Object(_)) => Self::from_torch(&json),
            _ if location.starts_with("loc(") => Self::from_mlir(location),
            _ => Self { name: shortened(location), ..Self::default() },
        };
        (origin != Self::default()).then_some(origin)
    }

    fn from_torch(json: &Json) -> Self {
        let torch = &json["torch_info"];
        let trace: Vec<&str> = match &torch["stack_trace"] {
            Json::Array(lines) => lines.iter().filter_map(Json::as_str).collect(),
            other => other.as_str().unwrap_or_default().lines().collect(),
        };
        let frames: Vec<Self> =
            (0..trace.len()).filter_map(|at| python_frame(&trace[at..])).collect();
        // The innermost frame outside the installed packages is the line the user wrote.
        let frame = frames.iter().rfind(|frame| !frame.is_installed_package()).or(frames.first());
        let name = torch["node_trace"][0]["target"]
            .as_str()
            .or(json["aten_info"]["operator_name"].as_str());
        Self { name: name.and_then(shortened), ..frame.cloned().unwrap_or_default() }
    }

    /// Takes the first `"file":line:column` and the first bare `"name"`, however they are nested.
    fn from_mlir(location: &str) -> Self {
        let mut origin = Self::default();
        let mut rest = location;
        while let Some((text, after)) = mlir_string(rest) {
            if let Ok(json @ Json::Object(_)) = serde_json::from_str(&text) {
                return Self::from_torch(&json);
            }
            match number_after_colon(after) {
                Some((line, after)) if origin.file.is_none() => {
                    origin.file = shortened(&text);
                    origin.line = Some(line);
                    origin.column = number_after_colon(after).map(|(column, _)| column);
                }
                None if origin.name.is_none() => origin.name = shortened(&text),
                _ => {}
            }
            rest = after;
        }
        origin
    }

    fn is_installed_package(&self) -> bool {
        let file = self.file.as_deref().unwrap_or_default();
        file.starts_with('<') || file.contains("site-packages") || file.contains("dist-packages")
    }
}

/// `file:line:column (name)`, or as much of it as is known.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(file) = &self.file else {
            return f.write_str(self.name.as_deref().unwrap_or_default());
        };
        f.write_str(file)?;
        for number in [self.line, self.column].into_iter().flatten() {
            write!(f, ":{number}")?;
        }
        self.name.iter().try_for_each(|name| write!(f, " ({name})"))
    }
}

/// Reads `File "model.py", line 15, in forward` and the line of code under it.
fn python_frame(lines: &[&str]) -> Option<Origin> {
    let (file, rest) = lines[0].trim().strip_prefix("File \"")?.rsplit_once("\", line ")?;
    let code = lines.get(1).map(|line| line.trim()).filter(|line| !line.starts_with("File \""));
    Some(Origin {
        file: shortened(file),
        line: rest.split(',').next()?.parse().ok(),
        code: code.and_then(shortened),
        ..Origin::default()
    })
}

/// The next string literal in `text`, unescaped, and what follows it.
fn mlir_string(text: &str) -> Option<(String, &str)> {
    let (_, body) = text.split_once('"')?;
    let mut bytes = Vec::new();
    let mut at = 0;
    loop {
        let (byte, width) = match *body.as_bytes().get(at)? {
            b'"' => return Some((String::from_utf8_lossy(&bytes).into_owned(), &body[at + 1..])),
            b'\\' => match body.get(at + 1..at + 3).map(|hex| u8::from_str_radix(hex, 16)) {
                Some(Ok(byte)) => (byte, 3),
                _ => (*body.as_bytes().get(at + 1)?, 2),
            },
            byte => (byte, 1),
        };
        bytes.push(byte);
        at += width;
    }
}

fn number_after_colon(text: &str) -> Option<(u32, &str)> {
    let text = text.strip_prefix(':')?;
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    Some((digits.parse().ok()?, rest))
}

fn shortened(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| super::printable(text, 200))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(location: &str) -> Option<String> {
        Origin::parse(location).map(|origin| origin.to_string())
    }

    #[test]
    fn mlir_locations() {
        assert_eq!(shown(""), None);
        assert_eq!(shown("loc(unknown)"), None);
        assert_eq!(shown(r#"loc("model.mlir":3:10)"#).unwrap(), "model.mlir:3:10");
        assert_eq!(shown(r#"loc("dense/MatMul")"#).unwrap(), "dense/MatMul");
        let nested = r#"loc(callsite("relu"("caf\C3\A9.py":7:0) at "main.py":1:2))"#;
        assert_eq!(shown(nested).unwrap(), "café.py:7:0 (relu)");
        assert_eq!(shown(r#"loc("unterminated\"#), None);
    }

    #[test]
    fn the_innermost_frame_of_the_users_code_wins() {
        let location = r#"{"torch_info": {"stack_trace": [
            "File \"net.py\", line 40, in forward", "    return self.head(x)",
            "  File \"head.py\", line 15, in forward", "    return x > 0.5",
            "  File \"env/site-packages/torch/fx/pass.py\", line 46, in call", "    run()"],
            "node_trace": [{"target": "aten.gt.Tensor"}]}}"#;
        assert_eq!(shown(location).unwrap(), "head.py:15 (aten.gt.Tensor)");
        assert_eq!(Origin::parse(location).unwrap().code.unwrap(), "return x > 0.5");
    }

    #[test]
    fn control_characters_stay_text() {
        assert_eq!(shown("a\u{1b}[2Jb\nc").unwrap(), r"a\u{1b}[2Jb\nc");
    }
}
