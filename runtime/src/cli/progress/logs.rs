//! Shows `tracing` events and panics without tearing the live display.

use std::io::{self, Write};
use std::sync::Once;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::screen;

/// Installs a subscriber unless the program has one. `RUST_LOG` chooses what it shows.
pub(in crate::cli) fn show_logs() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let lines = tracing_subscriber::fmt::layer()
            .without_time()
            .with_target(false)
            .with_ansi(console::colors_enabled_stderr())
            .with_writer(|| AboveDisplay);
        let subscriber = tracing_subscriber::registry().with(filter()).with(lines);
        // It fails if the program has chosen a subscriber, which then stays.
        let _ = tracing::subscriber::set_global_default(subscriber);
        if screen::is_live() {
            let print = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| screen::suspend(|| print(panic))));
        }
    });
}

fn filter() -> Targets {
    let usual = Targets::new().with_default(Level::INFO).with_target("temporalio", Level::WARN);
    match std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty()).map(|text| text.parse()) {
        Some(Ok(chosen)) => chosen,
        Some(Err(error)) => {
            let fix = "write it like `debug` or `warn,my_crate=trace`";
            screen::write(format!("warning: RUST_LOG is ignored: {error}; {fix}\n").as_bytes());
            usual
        }
        None => usual,
    }
}

/// The formatter hands over each event in one write.
struct AboveDisplay;

impl Write for AboveDisplay {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        screen::write(text);
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
