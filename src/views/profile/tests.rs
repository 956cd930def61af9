use indoc::indoc;

use super::ledger::shares;
use super::{Entry, Moment, Operator, Processor, Profile, Remedy, Subject, advice, variants};
use crate::check::{self, check};
use crate::firmware::{self, Options};
use crate::ir::{Model, OpKind, Site};
use crate::target::Target;

const NCHW_17: &str = indoc! {"
    %t: i8[1,32,32,3] = transpose %x: i8[1,3,32,32] {perms = [0, 2, 3, 1]}
    %a: i32[1,32,32,17] = conv2d %t, i8[17,1,1,3](1, -2, 3, 5, ...), i32[17](1, ...), i8(0), i8(0)
    %q: i8[1,32,32,17] = rescale %a, i32(1073741824), i8(37), i32(0), i8(0)
    %y: i8[1,32,32,17] = clamp %q {min_val = 0, max_val = 100}
    output %y
"};

fn operator(entry: &Entry) -> &str {
    match &entry.subject {
        Subject::Operator(operator) => &operator.operator,
        Subject::Overhead { .. } => "",
    }
}

/// One in which each operator of `model` takes 1,000 cycles on `processor`.
fn even_profile(model: &Model<'_>, processor: Processor) -> Profile {
    let (block, main) = (model.main_id().unwrap(), model.main().unwrap());
    let entry = |op| {
        let view = main.view(op);
        let (operator, result) = (view.kind.spec_name(), view.output().name.to_string());
        let site = Site { block, op };
        let operator = Operator { operator, result, result_type: "T".into(), origin: None, site };
        let (subject, processor) = (Subject::Operator(operator), Some(processor));
        Entry { subject, processor, cycles: 1000, sram: 2048, flash: 10 }
    };
    let entries: Vec<_> =
        main.op_ids().filter(|&op| !main[op].inputs.is_empty()).map(entry).collect();
    let count = entries.len() as u64;
    let moment = |entry| Moment { entry, processor, cycles: 1000, sram: 2048 };
    let timeline = (0..entries.len()).map(moment).collect();
    let accelerator = "ethos-u55-128".into();
    Profile {
        accelerator,
        cycles: 1000 * count,
        sram: 2048,
        flash: 10 * count,
        entries,
        timeline,
        ..Profile::default()
    }
}

#[test]
fn shares_add_up() {
    assert_eq!(shares(10, &[1, 0, 1, 1]), [3, 0, 3, 4]);
    assert_eq!(shares(u64::MAX, &[7]), [u64::MAX]);
    assert_eq!(shares(5, &[0, 0]), [0, 0]);
}

#[test]
fn advice_is_priced_on_valid_variants() {
    let model = Model::from_text(NCHW_17).unwrap();
    let cost = |variant: &Model<'_>| {
        assert!(check(variant, &check::Options::new(Target::Tosa)).passed());
        let main = variant.main().unwrap();
        let transposes = main.ops.iter().filter(|op| op.kind == OpKind::Transpose).count() as u64;
        let channels = main[main.outputs[0]].dims[3] as u64;
        Some((500 * transposes + 3500 * (channels - 16), 1024 * (channels - 15)))
    };
    let mut profile = even_profile(&model, Processor::Npu);
    profile.advice = advice::find(&model, &profile, cost);
    assert_eq!(
        profile.table(2),
        indoc! {"
            cycles   share  SRAM  flash  on   operator
              1000   25.0%  2048     10  NPU  TRANSPOSE %t: T
              1000   25.0%  2048     10  NPU  CONV2D %a: T
              2000   50.0%  2048     20       and 2 more
              4000  100.0%  2048     40       in all, on ethos-u55-128

            Cycles are estimates. SRAM is all the bytes alive while an operator runs.
            peak: TRANSPOSE %t: T
            advice: the NPU works on channels in blocks of 16, so retrain with 16 in place of 17: \
            it saves 3500 cycles (87.5%) and 1024 bytes of SRAM (50.0%)
            advice: the model transposes its input %x, so export that as [1,32,32,3]: \
            it saves 500 cycles (12.5%)
        "}
    );
    assert_eq!(advice::find(&model, &profile, |_| Some((3990, 2048))), []);
}

#[test]
fn a_side_of_the_image_is_not_taken_for_channels() {
    let square = NCHW_17.replace("32", "17").replace("i17", "i32");
    assert!(variants::with_channels(&Model::from_text(&square).unwrap(), 17, 16).is_none());
}

#[test]
fn names_stay_text() {
    let name = r#"%"</title><a>&\n\u{1b}""#;
    let text = format!("{name}: f32[4] = exp %x: f32[4]\noutput {name}");
    let model = Model::from_text(&text).unwrap();
    let profile = even_profile(&model, Processor::Cpu);
    let svg = profile.to_svg();
    assert!(svg.contains(r"<title>EXP %&lt;/title&gt;&lt;a&gt;&amp;\n\u{1b}: T"), "{svg}");
    assert!(!svg.contains("<a>") && !profile.table(9).contains('\u{1b}'));
    assert_eq!(
        advice::find(&model, &profile, |_| None)[0].remedy,
        Remedy::Quantize { operators: 1 }
    );
}

#[test]
fn a_profile_adds_up_to_its_build() {
    let mixed = NCHW_17.replace("output %y", "")
        + indoc! {"
            %f: f32[1,32,32,17] = cast %y
            %e: f32[1,32,32,17] = tanh %f
            %i: i8[1,32,32,17] = cast %e
            %z: i8[1,16,16,17] = max_pool2d %i {kernel = [2, 2], stride = [2, 2]}
            output %z
        "};
    let options = Options { auto: true, ..Options::default() };
    for (text, largest) in [(NCHW_17, "CONV2D"), (&mixed, "TANH")] {
        let model = Model::from_text(text).unwrap();
        let (profile, built) =
            (Profile::of(&model, &options).unwrap(), firmware::build(&model, &options).unwrap());
        assert_eq!(operator(&profile.entries[0]), largest);
        assert_eq!(profile.entries.iter().map(|entry| entry.cycles).sum::<u64>(), built.cycles);
        assert_eq!(profile.timeline.iter().map(|moment| moment.cycles).sum::<u64>(), built.cycles);
        assert_eq!(profile.entries.iter().map(|entry| entry.flash).sum::<u64>(), built.flash());
        let peak = profile.entries.iter().map(|entry| entry.sram).max().unwrap();
        assert!((built.sram * 3 / 4..=built.sram).contains(&peak), "{peak} of {}", built.sram);
        let channels = Remedy::Channels { from: 17, to: 16 };
        let is_advised = profile.advice.iter().any(|advice| advice.remedy == channels);
        assert_eq!(is_advised, largest == "CONV2D", "{}", profile.table(9));
    }
}
