//! A layout as a C header. Tensor names are the user's text, so none of it may become code.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use hushsum_core::client::Spec;
use hushsum_core::floor::Floor;
use hushsum_core::task::MAX_METRICS;

use crate::round::{Layout, Task};
use crate::text::name_of;
use crate::{Error, ErrorKind, Result, files};

/// A task with four aggregators and the longest metrics, apart from its prescales and extensions.
const LARGEST_TASK: usize = 242 + 37 * MAX_METRICS;

/// A round with the longest settings, a brief and patches, apart from its prescales and names.
const LARGEST_ROUND: usize = 124 + 93;
/// The extension for scales that follow.
const SCALING: usize = 5;
/// The one that names the frozen tensors.
const FROZEN: usize = 36;
/// Firmware outlives servers, whose tasks may come to have more of these.
const ROOM_FOR_EXTENSIONS: usize = 100;

pub(super) const BANNER: &str = "/* A model's layout, from `hushsum layout";

/// What the names in a header start with, unless the user chooses.
pub const DEFAULT_PREFIX: &str = "model";

/// Whether the names in a header can start with `text`.
pub fn check_prefix(text: &str) -> Result<String, &'static str> {
    let valid = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !text.eq_ignore_ascii_case("hushsum");
    valid
        .then(|| text.into())
        .ok_or("it must be a letter and then letters, digits or _, other than hushsum")
}

/// Writes a [`c_header`] or a [`rust_module`](super::rust_module()) to `out`, unless that is the `input` or holds
/// anything but an earlier one.
pub fn write_layout(header: &str, out: &Path, input: &PathBuf) -> Result<()> {
    let is_a_header =
        |path: &Path| files::start_of(path).is_ok_and(|start| start.starts_with(BANNER.as_bytes()));
    files::check_out(out, [input], "earlier layout", is_a_header)?;
    files::write(out, header.as_bytes())
}

/// `layout` as constants for firmware, whose names start with `prefix`. Only a `task` has a floor and a spec.
pub fn c_header(layout: &Layout, task: Option<&Task>, prefix: &str) -> Result<String> {
    check_prefix(prefix)
        .map_err(|fault| Error::new(ErrorKind::Options, format!("option `prefix`: {fault}")))?;
    let (upper, entries) = (prefix.to_ascii_uppercase(), layout.entries());
    let (mut constants, mut tensors, mut offset) = (String::new(), String::new(), 0);
    for (index, (entry, name)) in entries.iter().zip(identifiers(layout, &upper)).enumerate() {
        let (text, role) = (comment(&entry.name), name_of(&entry.role));
        constants += &format!("\n/* \"{text}\": {} {:?}, {role} */\n", entry.dtype, entry.shape);
        constants += &format!(
            "#define {name}_INDEX {index}u\n#define {name}_LEN {}u\n#define {name}_OFFSET {offset}u\n",
            entry.values()
        );
        tensors += &format!("    {{{name}_LEN, HUSHSUM_{}}},\n", role.to_ascii_uppercase());
        offset += entry.values() * entry.dtype.bytes();
    }
    let (values, count, digest) =
        (layout.values(), entries.len(), byte_rows(&layout.core().digest().0));
    let room = ROOM_FOR_EXTENSIONS
        + task.map_or(0, |task| {
            let extensions = task.fields().extensions;
            let frozen = task.frozen().map_or(0, |_| FROZEN);
            extensions.len() - task.core().scales().map_or(0, |_| SCALING) - frozen
        });
    let prescales = 2 * (count + MAX_METRICS);
    let (task_size, round_size) = (
        LARGEST_TASK + SCALING + FROZEN + prescales + room,
        LARGEST_ROUND + prescales + ROOM_FOR_EXTENSIONS,
    );
    let floor = task.map_or(String::new(), |task| floor(task, prefix) + &spec(task, prefix));
    Ok(format!(
        "{BANNER} --c`. A report has the tensors in this order. A LEN\n \
         * counts values, and an OFFSET the bytes before the tensor in the published model. */\n\
         #ifndef {upper}_LAYOUT_H\n#define {upper}_LAYOUT_H\n\n#include \"hushsum.h\"\n\n\
         #define {upper}_VALUES {values}u\n#define {upper}_SIZE {offset}u\n\n\
         /* Room for any task with this layout, and {room} bytes of extensions. */\n\
         #define {upper}_TASK_SIZE {task_size}u\n\n\
         /* Room for any round of its training, and for an evaluation or a sum with names of 100 bytes in all. */\n\
         #define {upper}_ROUND_SIZE {round_size}u\n{constants}\n\
         static const hushsum_tensor {prefix}_tensors[] = {{\n{tensors}}};\n\n\
         static const hushsum_layout {prefix}_layout = {{{{{{\n{digest}}}}}, {prefix}_tensors, {count}u}};\n\n\
         {floor}#endif\n"
    ))
}

fn floor(task: &Task, prefix: &str) -> String {
    let Floor { min_devices, sigma, norm_bound, max_rounds, is_checked, has_turns } =
        Floor::of(task.core());
    format!(
        "/* For hushsum_task_check_floor: no later task may protect a device less than this one. */\n\
         static const hushsum_floor {prefix}_floor = {{{min_devices}u, {sigma}u, {norm_bound}u, {max_rounds}u, {}u, {}u}};\n\n",
        u8::from(is_checked),
        u8::from(has_turns)
    )
}

fn spec(task: &Task, prefix: &str) -> String {
    let (upper, arena) = (prefix.to_ascii_uppercase(), arena_len(task));
    let [names, task] = [&task.layout().names(), task.bytes()].map(byte_rows);
    format!(
        "/* For hushsum_client_start. */\n\
         #define {upper}_ARENA_SIZE(packet_size) ({arena}u + 3u * (packet_size))\n\
         static const uint8_t {prefix}_spec_names[] = {{\n{names}}};\n\
         static const uint8_t {prefix}_spec_task[] = {{\n{task}}};\n\
         static const hushsum_spec {prefix}_spec = {{&{prefix}_layout, {prefix}_spec_names, sizeof {prefix}_spec_names,\n    \
         {prefix}_spec_task, sizeof {prefix}_spec_task}};\n\n"
    )
}

pub(super) fn arena_len(task: &Task) -> usize {
    let spec = Spec { layout: task.layout().core(), names: &[], task: task.bytes() };
    spec.arena_len().expect("the task has been checked")
}

/// A different name in code for each tensor.
pub(super) fn identifiers<'a>(
    layout: &'a Layout,
    prefix: &'a str,
) -> impl Iterator<Item = String> + 'a {
    let mut taken = HashSet::new();
    layout.entries().iter().enumerate().map(move |(index, entry)| {
        let mut name = identifier(&format!("{prefix}_{}", entry.name));
        while !taken.insert(name.clone()) {
            name = format!("{name}_{index}");
        }
        name
    })
}

/// The lines of an array's initialiser.
pub fn byte_rows(bytes: &[u8]) -> String {
    let mut rows = String::with_capacity(8 * bytes.len());
    for row in bytes.chunks(16) {
        rows += "   ";
        row.iter().for_each(|byte| rows += &format!(" 0x{byte:02x},"));
        rows += "\n";
    }
    rows
}

fn identifier(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_ascii_uppercase()
}

/// Without `*`, `?`, a line's end or any byte beyond ASCII, nothing can end the comment.
pub(super) fn comment(name: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b" ./_:-".contains(&byte) {
        true => char::from(byte).into(),
        false => format!("\\x{byte:02x}"),
    };
    name.bytes().map(escape).collect()
}
