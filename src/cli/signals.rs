//! Ctrl-C and its kin. Every store is sound at every instant, so a run can simply end.

use anyhow::Result;
use parking_lot::Mutex;

static ON_STOP: Mutex<Option<Box<dyn FnOnce() + Send>>> = Mutex::new(None);

/// Has another thread call `stop` when the process is asked to end, in place of whatever was set before.
pub fn on_stop(stop: impl FnOnce() + Send + 'static) {
    *ON_STOP.lock() = Some(Box::new(stop));
}

pub fn listen() -> Result<()> {
    #[cfg(unix)]
    {
        use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
        // With SIGXFSZ caught, a write past `ulimit -f` fails like one to a full disk.
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
        let stops = move || {
            signals
                .forever()
                .filter(|signal| *signal != SIGXFSZ)
                .filter_map(|_| ON_STOP.lock().take())
                .for_each(|stop| stop())
        };
        std::thread::spawn(stops);
    }
    Ok(())
}
