use crate::check::{Check, Context, Problem, Rule, Severity, Target, Verdict};
use crate::ir::ValueId;

pub(super) const RULE: Rule = Rule {
    code: "S014",
    name: "external-data",
    severity: Severity::Error,
    summary: "A constant is stored by offset and size, outside the flatbuffer.",
    explanation: "That storage is newer than TOSA 1.0. Vela 5.2.0 does not know the fields, so \
        it sees a constant without data. With `--target tosa` this is a warning.",
    example: "",
    remedy: "store the data inline",
    check: Check::EveryValue(check),
};

fn check(id: ValueId, cx: &Context<'_>) -> Verdict {
    if cx.block[id].extras.as_ref().is_none_or(|extras| !extras.external) {
        return Ok(());
    }
    let severity = if cx.target == Target::Tosa { Severity::Warning } else { Severity::Error };
    let problem = Problem::new("data stored by offset and size is a TOSA 1.1 feature");
    Err(problem.severity(severity).repairable())
}

#[cfg(test)]
mod tests {
    use crate::Model;
    use crate::check::{Options, Target, check};
    use crate::ir::Extras;

    #[test]
    fn is_an_error_only_for_vela() {
        let mut model = Model::from_text("%y: i32[1] = abs i32[1](7)\noutput %y").unwrap();
        let values = &mut model.regions[0].blocks[0].values;
        let constant = values.iter_mut().find(|value| value.is_constant()).unwrap();
        constant.extras = Extras { external: true, ..Extras::default() }.boxed();

        let report = check(&model, &Options::new(Target::U55));
        assert!(report.errors().any(|it| it.code == super::RULE.code) && report.is_sound());
        let report = check(&model, &Options::new(Target::Tosa));
        assert!(report.passed() && report.findings[0].code == super::RULE.code);
    }
}
