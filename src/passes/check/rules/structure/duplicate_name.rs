use crate::check::{Check, Context, Problem, Rule, Severity};
use crate::ir::{HashMap, HashSet, Value};

pub(super) const RULE: Rule = Rule {
    code: "S004",
    name: "duplicate-name",
    severity: Severity::Error,
    summary: "One name stands for two different things in a block.",
    explanation: "Tensors and shapes share one space of names, so it is unclear which \
        declaration an operator means. Repeating an identical declaration is harmless. Listing \
        an input twice is not.",
    example: "\
input %x: i32[4]
input %x
%y: i32[4] = abs %x
output %y",
    remedy: "give each tensor, shape and input a name of its own",
    check: Check::Block(check),
};

fn check(cx: &Context<'_>, problems: &mut Vec<Problem>) {
    let block = cx.block;
    let mut inputs = HashSet::default();
    for &id in block.inputs.iter().filter(|&&id| !inputs.insert(id)) {
        problems.push(Problem::new("an input is listed twice").at_value(id));
    }

    // A name resolves to one of its declarations, so the others are never referred to.
    let is_orphan = |&id: &_| {
        let unread = cx.wiring.consumers(id).is_empty() && !cx.wiring.is_output(id);
        unread && cx.wiring.producer(id).is_none() && !inputs.contains(&id)
    };
    let orphans: HashMap<&str, _> =
        block.value_ids().filter(is_orphan).map(|id| (&*block[id].name, id)).collect();
    if orphans.is_empty() {
        return;
    }
    let mut firsts: HashMap<&str, &Value<'_>> = HashMap::default();
    for id in block.value_ids().filter(|&id| orphans.contains_key(&*block[id].name)) {
        let first = *firsts.entry(&block[id].name).or_insert(&block[id]);
        if !std::ptr::eq(first, &block[id]) && *first != block[id] {
            problems.push(Problem::new("a name is declared twice, differently").at_value(id));
        }
    }
}
