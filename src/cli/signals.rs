//! Ctrl-C and its kin. Every store is sound at every instant, so a run can simply end.

use anyhow::Result;

/// Calls `stop` on another thread when the process is asked to end.
#[cfg(unix)]
pub fn on_stop(stop: impl Fn() + Send + 'static) -> Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
    // With SIGXFSZ caught, a write past `ulimit -f` fails like one to a full disk.
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
    std::thread::spawn(move || signals.forever().filter(|signal| *signal != SIGXFSZ).for_each(|_| stop()));
    Ok(())
}

#[cfg(not(unix))]
pub fn on_stop(_: impl Fn() + Send + 'static) -> Result<()> {
    Ok(())
}
