use indoc::indoc;

use super::*;
use crate::isa::Family;

fn with_file(text: &str, change: impl FnOnce(&mut BoardOptions)) -> Result<Board, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my.ini");
    std::fs::write(&path, text).unwrap();
    let mut options = BoardOptions { config_files: vec![path], ..BoardOptions::default() };
    change(&mut options);
    Board::resolve(&options).map_err(|error| error.to_string())
}

fn figures(board: &Board) -> [(MemoryKind, f64, u32, u32); 3] {
    board.memories.map(|it| (it.kind, it.bytes_per_cycle, it.burst_bytes, it.read_latency))
}

#[test]
fn the_standard_boards_are_velas() {
    let u55 = Board::standard(Accelerator::default());
    let sram = (MemoryKind::Sram, 8.0, 32, 32);
    assert_eq!(figures(&u55), [(MemoryKind::OffChipFlash, 1.0, 128, 64), sram, sram]);
    assert_eq!((u55.milliseconds(500_000), u55.arena_cache_size), (Some(1.0), None));
    let u65 = Board::standard(Accelerator::usual(Family::U65));
    let dram = (MemoryKind::Dram, 12.0, 128, 500);
    assert_eq!(figures(&u65), [dram, dram, (MemoryKind::Sram, 16.0, 32, 32)]);
    assert!(u65.has_dedicated_sram() && u65.arena_cache_size == Some(384 << 10));
}

#[test]
fn every_named_board_resolves_and_flags_override_it() {
    let resolve = |name: &str, mode: Option<&str>| {
        let (board, mode) = (Some(name.into()), mode.map(String::from));
        Board::resolve(&BoardOptions { board, mode, ..BoardOptions::default() })
    };
    for named in NamedBoard::ALL {
        let board = resolve(named.name, None).unwrap();
        assert_eq!((board.accelerator, &*board.system), (named.accelerator, named.system));
        assert_eq!(board.clock.is_some(), named.has_own_clock);
    }
    let grove = resolve("grove-vision-ai-v2", None).unwrap();
    assert_eq!(figures(&grove)[0], (MemoryKind::OffChipFlash, 0.125, 32, 64));
    assert!(resolve("grove-vision-ai-v2", Some("sram_only")).unwrap().has_weights_in_sram());
    assert!(resolve("grove", None).unwrap_err().to_string().contains("grove-vision-ai-v2, himax"));
}

#[test]
fn a_file_may_have_comments_any_case_and_parents() {
    let text = indoc! {"
        \u{feff}# A board.\r
        [system_config.Mine] ; The only one.
          ; Indented.
        Inherit = System_Config.Ethos_U55_High_End_Embedded
        OFFCHIPFLASH_CLOCK_SCALE: 0.5 # Faster.
        Sram_max_reads=4
        [Memory_Mode.Parent]
        const_mem_area=AXI1
        arena_cache_size=100
        [Memory_Mode.Child]
        inherit=Memory_Mode.Parent
        arena_cache_size=200
    "};
    let board = with_file(text, |options| options.mode = Some("child".into())).unwrap();
    assert_eq!(
        (&*board.system, &*board.mode, board.arena_cache_size),
        ("Mine", "Child", Some(200))
    );
    assert_eq!(figures(&board)[0], (MemoryKind::OffChipFlash, 4.0, 128, 64));
    assert!(
        with_file(text, |_| {})
            .unwrap_err()
            .ends_with("--memory-mode: the files have Child, Parent")
    );
}

#[test]
fn a_mistake_names_the_file_and_the_line() {
    for (text, message) in [
        ("; nothing\n", "my.ini:1: the file has no [section]"),
        ("; old\r[System_Config.A]\r\naxi1_port=Flash", "my.ini:3: axi1_port=\"Flash\" is not"),
        ("a=1", "my.ini:1: \"a\" is set before any [section]"),
        ("\n[System_Config.A\nb=1", "my.ini:2: \"[System_Config.A\" is neither"),
        ("[System_Config.A]\ncore_clock\nb=1", "my.ini:2: \"core_clock\" is neither"),
        ("[System_Config.A]\n\naxi1_port=Flash", "my.ini:3: axi1_port=\"Flash\" is not Sram,"),
        ("[System_Config.A]\nSram_clock_scale=0", "my.ini:2: Sram_clock_scale=\"0\" is not a pos"),
        ("[System_Config.A]\ncore_clock=nan", "my.ini:2: core_clock=\"nan\" is not a number"),
        ("[Memory_Mode.A]\na=1\nA=2", "my.ini:3: \"A\" was already set on line 2"),
        ("[Memory_Mode.A]\ninherit=B", "my.ini:2: inherit=\"B\" names no section"),
        ("[Memory_Mode.A]\ninherit=B\n[B]\ninherit=Memory_Mode.A", "leads round in a circle"),
        ("[Memory_Mode.A]\narena_mem_area=Axi1", "puts the arena in off-chip flash"),
        ("[System_Config.A]\naxi1_port=Dram\n[Memory_Mode.A]\narena_mem_area=Axi1", "over AXI1"),
        ("[System_Config.Ethos_U85_Mine]", "Ethos-U85 is not supported"),
    ] {
        let error = with_file(text, |_| {}).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_u85_is_not_offered_another_npu() {
    let message = "ethos-u85-256".parse::<Accelerator>().unwrap_err().to_string();
    assert!(message.contains("rewrite --target tosa") && !message.contains("u55-256"), "{message}");
}
