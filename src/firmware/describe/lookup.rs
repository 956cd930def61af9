//! Finds the port that the user means.

use itertools::Itertools;

use crate::firmware::Error;
use crate::ir::{BlockId, Model, ValueId};
use crate::spec::Meaning;

/// More would bury the message.
const MAX_LISTED: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Input,
    Output,
}

impl Side {
    fn word(self) -> &'static str {
        if self == Self::Input { "input" } else { "output" }
    }
}

pub(super) struct Entry {
    side: Side,
    index: usize,
    /// The model's name for it, and then the user's.
    names: Vec<String>,
    pub value: ValueId,
    pub meaning: Meaning,
}

/// The inputs and then the outputs.
pub(super) struct Ports(Vec<Entry>);

pub(super) fn main(model: &Model<'_>) -> Result<BlockId, Error> {
    model.main_id().ok_or_else(|| Error::Unfit("the model has no graph".into()))
}

impl Ports {
    pub fn of(model: &Model<'_>) -> Result<Self, Error> {
        let (block, mut ports) = (&model[main(model)?], Self(Vec::new()));
        for (side, values) in [(Side::Input, &block.inputs), (Side::Output, &block.outputs)] {
            for (index, &value) in values.iter().enumerate() {
                let names = vec![block[value].name.to_string()];
                ports.0.push(Entry { side, index, names, value, meaning: Meaning::default() });
            }
        }
        ports.read_meanings(model);
        Ok(ports)
    }

    pub fn read_meanings(&mut self, model: &Model<'_>) {
        let meanings = model.input_meanings().into_iter().chain(model.output_meanings());
        self.0.iter_mut().zip(meanings).for_each(|(entry, meaning)| entry.meaning = meaning);
    }

    pub fn add_name(&mut self, name: &str, value: ValueId) {
        for entry in self.0.iter_mut().filter(|entry| entry.value == value) {
            entry.names.push(name.into());
        }
    }

    pub fn find(&self, wanted: &str) -> Result<&Entry, Error> {
        self.find_on(None, wanted)
    }

    /// On one side, a number is enough.
    pub fn find_on(&self, side: Option<Side>, wanted: &str) -> Result<&Entry, Error> {
        let entries = || self.0.iter().filter(|entry| side.is_none_or(|side| side == entry.side));
        let numbered = |entry: &Entry| format!("{}_{}", entry.side.word(), entry.index);
        let found = entries()
            .find(|entry| entry.names[0] == wanted)
            .or_else(|| entries().find(|entry| entry.names.iter().any(|name| name == wanted)))
            .or_else(|| entries().find(|entry| numbered(entry) == wanted))
            .or_else(|| {
                entries().find(|entry| side.is_some() && wanted.parse() == Ok(entry.index))
            });
        found.ok_or_else(|| {
            let kind = side.map_or("port", Side::word);
            let shown = |entry| format!("{} {:?}", numbered(entry), entry.names[0]);
            let listed = entries().take(MAX_LISTED).map(shown).join(", ");
            let more = if entries().count() > MAX_LISTED { " and more" } else { "" };
            let listed = if listed.is_empty() { "none" } else { &listed };
            Error::Usage(format!("the model has no {kind} {wanted:?}; it has {listed}{more}"))
        })
    }
}
