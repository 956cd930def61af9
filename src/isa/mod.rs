//! The Ethos-U55 and U65 as a programmer sees them: chips, boards, operations and commands.
