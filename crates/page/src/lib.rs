//! Pure functions of a page: its DOM, ARIA names, locators, element matching and requests.

mod aria;
pub mod dom;
pub mod effect;
mod frame_snapshot;
pub mod locator;
pub mod matcher;
pub mod request;
pub mod snapshot;
mod test_html;
pub mod trace_summary;
mod widget;

pub use dom::{Dom, Element};
pub use frame_snapshot::FrameSnapshot;
pub use locator::Locator;
