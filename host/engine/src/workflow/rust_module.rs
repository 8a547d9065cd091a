//! A task's layout as Rust, for firmware. Tensor names are the user's text, so none of it may become code.

use super::c_header::{BANNER, DEFAULT_PREFIX, arena_len, byte_rows, comment, identifiers};
use crate::round::Task;

/// A module with the [`Spec`](hushsum_core::client::Spec) of `task`, and each tensor's name and length.
pub fn rust_module(task: &Task) -> String {
    let (layout, mut constants, mut spans) = (task.layout(), String::new(), String::new());
    for (entry, name) in layout.entries().iter().zip(identifiers(layout, DEFAULT_PREFIX)) {
        let text = entry.name.replace('\0', "\u{fffd}");
        constants += &format!(
            "\n/// \"{}\": {} `{:?}`\npub const {name}_NAME: &str = \"{}\";\n/// Its values.\npub const {name}_LEN: usize = {};\n",
            comment(&entry.name),
            entry.dtype,
            entry.shape,
            text.escape_default(),
            entry.values()
        );
        spans += &format!("    Span {{ len: {name}_LEN as u32, role: Role::{:?} }},\n", entry.role);
    }
    let [digest, names, bytes] =
        [&layout.core().digest().0[..], &layout.names(), task.bytes()].map(byte_rows);
    let arena = arena_len(task);
    format!(
        "{BANNER} --rust`. */\n\n\
         use hushsum_core::client::Spec;\nuse hushsum_core::layout::{{Layout, Role, Span}};\nuse hushsum_core::wire::Digest;\n\
         {constants}\n\
         static SPANS: &[Span] = &[\n{spans}];\n\
         static DIGEST: Digest = Digest([\n{digest}]);\n\
         static NAMES: &[u8] = &[\n{names}];\n\
         static TASK: &[u8] = &[\n{bytes}];\n\n\
         /// The least arena for a client.\n\
         pub const fn arena_len(packet_size: usize) -> usize {{\n    {arena} + 2 * packet_size\n}}\n\n\
         /// What a client trains.\n\
         pub fn spec() -> Result<Spec<'static>, hushsum_core::Error> {{\n    \
         Ok(Spec {{ layout: Layout::new(&DIGEST, SPANS)?, names: NAMES, task: TASK }})\n}}\n"
    )
}
