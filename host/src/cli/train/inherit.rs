//! An option that is left out is the checkpoint's.

use std::fmt::Display;

use anyhow::anyhow;
use hushsum::round::Settings;

/// Fills `option` in from the `saved` setting of this `name`, unless it was given.
pub fn inherit<T, E: Display>(
    option: &mut Option<T>,
    (saved, name): (&Settings, &str),
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> anyhow::Result<()> {
    if let (None, Some(text)) = (&option, saved.get(name)) {
        let unfit = |cause| anyhow!("the checkpoint has {name} {text:?}: {cause}; give --{name}");
        *option = Some(parse(text).map_err(unfit)?);
    }
    Ok(())
}
