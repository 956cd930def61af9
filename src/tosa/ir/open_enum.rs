//! Enumerations that keep the values this version does not know.

/// Declares an enum with a wire number and a text name per variant, plus `Unknown(number)`.
/// The schema's own `UNKNOWN` is `Unknown(0)`, which is also the default.
macro_rules! open_enum {
    ($(#[$doc:meta])* $vis:vis enum $name:ident {
        $($variant:ident = $wire:literal, $text:literal;)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        $vis enum $name {
            $(#[doc = concat!("`", $text, "`")] $variant,)*
            /// A wire value that has no name here.
            Unknown(u32),
        }

        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            pub(crate) fn from_wire(wire: u32) -> Self {
                match wire {
                    $($wire => Self::$variant,)*
                    other => Self::Unknown(other),
                }
            }

            pub(crate) const fn wire(self) -> u32 {
                match self {
                    $(Self::$variant => $wire,)*
                    Self::Unknown(other) => other,
                }
            }

            /// The name in the text form; `unknown` if there is none.
            pub(crate) const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                    Self::Unknown(_) => "unknown",
                }
            }

            /// The inverse of `Display`, in any letter case.
            pub(crate) fn from_name(text: &str) -> Option<Self> {
                let named = Self::ALL.iter().find(|it| it.name().eq_ignore_ascii_case(text));
                named.copied().or_else(|| {
                    let number = text.to_ascii_lowercase().strip_prefix("unknown_")?.parse().ok()?;
                    Some(Self::from_wire(number))
                })
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::Unknown(0)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self {
                    Self::Unknown(wire) => write!(f, "unknown_{wire}"),
                    known => f.pad(known.name()),
                }
            }
        }
    };
}

pub(super) use open_enum;
