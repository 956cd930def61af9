//! Leaves no Vela running and no temporary file behind when the command is told to stop.

#[cfg(unix)]
pub(super) fn clean_up_on_exit() {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    use signal_hook::iterator::Signals;

    // Without a thread to spare, the signals keep their usual effect.
    let (ready, registered) = std::sync::mpsc::channel::<()>();
    let _ = std::thread::Builder::new().spawn(move || {
        let signals = Signals::new([SIGHUP, SIGINT, SIGTERM]);
        drop(ready);
        if let Some(signal) = signals.ok().and_then(|mut signals| signals.forever().next()) {
            tosa_u55::firmware::stop_vela();
            tosa_u55::files::remove_temporaries();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    let _ = registered.recv();
}

#[cfg(not(unix))]
pub(super) fn clean_up_on_exit() {}
