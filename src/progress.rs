//! Progress on stderr: a spinner on a terminal, and plain lines anywhere else.

use std::collections::{BTreeSet, HashSet};
use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::time::Duration;

use e2e_engine::Event;
use indicatif::{ProgressBar, ProgressStyle};

use crate::output::sanitize_text;

const TICK_INTERVAL: Duration = Duration::from_millis(100);

pub struct Progress {
    is_verbose: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    spinner: Option<ProgressBar>,
    running: BTreeSet<String>,
    notices: HashSet<String>,
}

impl Progress {
    pub fn new(is_verbose: bool) -> Self {
        Self { is_verbose, state: Mutex::default() }
    }

    pub fn handle_event(&self, event: Event) {
        let mut state = self.state.lock().expect("no holder panics");
        match event {
            Event::Waiting => {
                state.print_line("Waiting for another e2e-ai in this project to finish.")
            }
            Event::Notice(text) if state.notices.insert(text.to_owned()) => state.print_line(text),
            // An interactive step has exclusive use of the terminal.
            Event::Notice(_) | Event::Started { is_interactive: true, .. } => {}
            Event::Started { node, .. } if std::io::stderr().is_terminal() => {
                state.running.insert(node.to_owned());
                state.redraw_spinner();
            }
            Event::Started { node, .. } => state.print_line(&format!("running {node}")),
            Event::Progress { message, .. } => match &state.spinner {
                _ if self.is_verbose => state.print_line(message),
                Some(spinner) if !message.trim().is_empty() => {
                    spinner.set_message(sanitize_text(message.trim()))
                }
                None if message.trim_start().starts_with(['✓', '✘']) => {
                    state.print_line(message)
                }
                _ => {}
            },
            Event::Finished(node) => {
                if state.running.remove(&node.name()) {
                    state.redraw_spinner();
                }
            }
        }
    }
}

impl State {
    fn print_line(&self, text: &str) {
        let print = || drop(writeln!(std::io::stderr(), "{}", sanitize_text(text)));
        self.spinner.as_ref().map_or_else(print, |spinner| spinner.suspend(print));
    }

    fn redraw_spinner(&mut self) {
        let Some(first) = self.running.first() else {
            self.spinner.take().inspect(ProgressBar::finish_and_clear);
            return;
        };
        let spinner = self.spinner.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(
                "{spinner:.cyan} {prefix:.bold} {elapsed:.dim} {wide_msg:.dim}",
            );
            let spinner =
                ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
            spinner.enable_steady_tick(TICK_INTERVAL);
            spinner
        });
        spinner.set_message("");
        spinner.set_prefix(match self.running.len() - 1 {
            0 => first.clone(),
            other_count => format!("{first} and {other_count} more"),
        });
    }
}
