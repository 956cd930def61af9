use indoc::indoc;

use super::ledger::shares;
use super::names::{abridged, rounded, size};
use super::rows::Rows;
use super::{Bottleneck, Entry, Moment, Processor, Profile, Remedy, Subject, advice, variants};
use crate::check::{self, check};
use crate::firmware::{self, Options};
use crate::ir::{Model, OpKind};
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
    let mut model = model.clone();
    model.mark_origins();
    let waits_for = (processor == Processor::Npu).then_some(Bottleneck::Arithmetic);
    let entry = |(operator, macs)| Entry {
        subject: Subject::Operator(operator),
        processor: Some(processor),
        cycles: 1000,
        milliseconds: None,
        macs,
        utilization: (macs > 0).then(|| macs as f64 / 128e3),
        waits_for,
        sram: 2048,
        flash: 10,
    };
    let entries: Vec<_> = Rows::of(&model).operators.into_iter().map(entry).collect();
    let count = entries.len() as u64;
    let moment = |entry| Moment { entry, processor, waits_for, cycles: 1000, sram: 2048 };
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
    let cost = |variant: &Model<'_>, _: &Options| {
        assert!(check(variant, &check::Options::new(Target::Tosa)).passed());
        let main = variant.main().unwrap();
        let transposes = main.ops.iter().filter(|op| op.kind == OpKind::Transpose).count() as u64;
        let channels = main[main.outputs[0]].dims[3] as u64;
        let (cycles, sram) = (500 * transposes + 3500 * (channels - 16), 1024 * (channels - 15));
        Some(Profile { cycles, sram, ..Profile::default() })
    };
    let mut profile = even_profile(&model, Processor::Npu);
    profile.advice = advice::find(&model, &Options::default(), &profile, &cost);
    assert_eq!(
        profile.table(2),
        indoc! {"
            cycles   share  ms   MACs  use  SRAM  flash  on   waits for   operator
              1000   25.0%   -      -    -  2048     10  NPU  arithmetic  TRANSPOSE %t: i8[1,32,32,3]
              1000   25.0%   -  52.2k  41%  2048     10  NPU  arithmetic  CONV2D %a: i32[1,32,32,17]
              2000   50.0%   -      -       2048     20                   and 2 more
              4000  100.0%   -  52.2k       2048     40                   in all, on ethos-u55-128

            Cycles are estimates. `use` is the share of the NPU's multipliers at work. \
            SRAM is all that is alive.
            peak: TRANSPOSE %t: i8[1,32,32,3]
            the NPU waits for: arithmetic 100.0%

            advice: the NPU works on channels in blocks of 16, so retrain with 16 in place of 17: \
            500 cycles instead of 4k, in 1 KiB less of SRAM
            advice: the model transposes its input %x, so export that as [1,32,32,3]: \
            3.50k cycles instead of 4k
        "}
    );
    let barely = Profile { cycles: 3990, ..profile.clone() };
    assert_eq!(
        advice::find(&model, &Options::default(), &profile, &|_, _| Some(barely.clone())),
        []
    );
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
    assert!(svg.contains(r"<title>EXP %&lt;/title&gt;&lt;a&gt;&amp;\n\u{1b}: f32[4]"), "{svg}");
    assert!(!svg.contains("<a>") && !profile.table(9).contains('\u{1b}'));
    assert_eq!(
        advice::find(&model, &Options::default(), &profile, &|_, _| None)[0].remedy,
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
        assert!(is_advised || largest != "CONV2D", "{}", profile.table(9));
    }
}

#[test]
fn long_names_are_cut_where_they_differ() {
    let deep = |start: &str, end: &str| format!("{start}/{}/{end}", "encoder/block".repeat(4));
    let names = [deep("m", "conv_1"), deep("m", "conv_2"), "relu;bias;conv".into(), "x".repeat(50)];
    assert_eq!(
        abridged(&names.each_ref().map(String::as_str)),
        [
            "…/blockencoder/block/conv_1",
            "…/blockencoder/block/conv_2",
            "relu",
            &("x".repeat(36) + "…")
        ]
    );
    assert_eq!(abridged(&["relu;a", "relu;b"]), ["relu;a", "relu;b"]);
    let alike = [deep("m", "1"), deep("m", "2"), deep("n", "1"), deep("n", "2")];
    assert_eq!(abridged(&alike.each_ref().map(String::as_str)), alike);
}

#[test]
fn numbers_are_rounded_to_three_digits() {
    assert_eq!([999, 82_827, 999_600, 1_043_000].map(rounded), ["999", "82.8k", "1.00M", "1.04M"]);
    assert_eq!([1000, 307_200].map(size), ["1000 bytes", "300 KiB"]);
}

#[test]
fn a_layer_that_waits_for_flash_is_offered_sram_at_its_true_price() {
    let text = indoc! {"
        %a: i32[1,1,1,64] = conv2d %x: i8[1,1,1,256], \
        i8[64,1,1,256](1, -20, 33, 5, -77, 120, 9, ...), i32[64](1, ...), i8(0), i8(0)
        %y: i8[1,1,1,64] = rescale %a, i32(1073741824), i8(40), i32(0), i8(0)
        output %y
    "};
    let model = Model::from_text(text).unwrap();
    let board = Some("grove-vision-ai-v2".into());
    let mut options = Options { board, skip_verification: true, ..Options::default() };
    let profile = Profile::of(&model, &options).unwrap();
    let (layer, advice) = (&profile.entries[0], &profile.advice[0]);
    assert_eq!((layer.macs, layer.waits_for), (64 * 256, Some(Bottleneck::Flash)));
    assert_eq!(layer.utilization, Some(64.0 * 256.0 / 128.0 / layer.cycles as f64));
    assert!((layer.milliseconds.unwrap() * 400e3 - layer.cycles as f64).abs() < 1e-6);
    options.vela_flags = vec!["--memory-mode=Sram_Only".into()];
    let built = firmware::build(&model, &options).unwrap();
    assert_eq!(advice.remedy, Remedy::WeightsInSram);
    assert_eq!((advice.cycles, advice.sram), (built.cycles, built.sram));
}

#[test]
fn each_point_of_the_curve_is_built_by_its_limit() {
    let text = indoc! {"
        %a: i32[1,32,32,32] = conv2d %x: i8[1,32,32,4], i8[32,1,1,4](1, -2, 3, ...), i32[32](1, ...), i8(0), i8(0)
        %b: i8[1,32,32,32] = rescale %a, i32(1073741824), i8(34), i32(0), i8(0)
        %y: i8[1,8,8,32] = max_pool2d %b {kernel = [4, 4], stride = [4, 4]}
        output %y
    "};
    let model = Model::from_text(text).unwrap();
    let options = Options { skip_verification: true, ..Options::default() };
    let profile = Profile::of(&model, &options).unwrap();
    assert!(profile.curve.len() > 1);
    assert_eq!(profile.curve.iter().filter(|point| point.chosen).count(), 1);
    assert_eq!(profile.to_svg().matches("<circle").count(), profile.curve.len());
    for point in &profile.curve {
        let limited = Options { max_sram: point.max_sram, ..options.clone() };
        let built = firmware::build(&model, &limited).unwrap();
        assert_eq!(
            (built.sram, built.cycles, built.flash()),
            (point.sram, point.cycles, point.flash)
        );
    }
    let hopeless = Profile::of(&model, &Options { max_cycles: Some(1), ..options }).unwrap();
    assert_eq!((hopeless.cycles, hopeless.notes.len()), (profile.cycles, 1));
}

#[test]
fn a_row_of_a_tflite_model_is_its_own_operator() {
    let source =
        crate::Source::open(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/stripes.tflite"))
            .unwrap();
    let mut model = source.model().unwrap();
    model.mark_origins();
    let rows = Rows::of(&model);
    let labels = rows.operators.iter().map(|(it, _)| Subject::Operator(it.clone()).to_string());
    assert_eq!(
        labels.skip(1).collect::<Vec<_>>(),
        [
            "CONV_2D #1 edges: i8[1,14,14,4]",
            "MEAN #2 strength: i8[1,4]",
            "FULLY_CONNECTED #3 votes: i8[1,2]",
            "SOFTMAX #4 scores: i8[1,2]"
        ]
    );
    assert!(rows.sites.len() > 2 * rows.operators.len());
}

#[test]
fn what_floats_keep_on_the_cpu_has_its_tflite_name() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tflite/models/hybrid_layer.tflite");
    let source = crate::Source::open(file).unwrap();
    let options = Options { auto: true, skip_verification: true, ..Options::default() };
    let built = firmware::build(&source.model().unwrap(), &options).unwrap();
    let kinds = vec![("DEQUANTIZE".into(), 1), ("FULLY_CONNECTED".into(), 1)];
    assert_eq!(built.cpu_work(), [("the NPU has no floats".into(), kinds)]);
}

#[test]
fn float_ports_call_for_integer_io_and_not_for_training() {
    let text = indoc! {"
        %c: i8[4096] = clamp %x: i8[4096] {min_val = 0, max_val = 100}
        %f: f32[4096] = cast %c
        %y: f32[4096] = mul %f, f32[1](0.25), i8(0)
        output %y
    "};
    let options = Options { auto: true, skip_verification: true, ..Options::default() };
    let profile = Profile::of(&Model::from_text(text).unwrap(), &options).unwrap();
    let remedies: Vec<_> = profile.advice.iter().map(|advice| &advice.remedy).collect();
    assert_eq!(remedies, [&Remedy::IntegerIo]);
}
