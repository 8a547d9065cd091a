//! `hushsum layout`

pub mod c;
pub mod roles;

use std::path::PathBuf;

use anyhow::ensure;
use hushsum::round::{Layout, Task};
use hushsum::tensor::TensorFile;
use serde_json::{Value, json};

use self::roles::{RoleArgs, role_name};
use super::console::{Console, count};
use super::{files, overwriting};

/// Show the order in which devices send a model's values, or write it as C constants
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum layout --c task.bin -o layout.h")]
pub struct Args {
    /// A task, or the model that one will be made from
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Print a C header
    #[arg(long)]
    c: bool,
    /// The start of each name in the header
    #[arg(long, value_name = "NAME", default_value = "model", value_parser = c::prefix, requires = "c")]
    prefix: String,
    /// Write the header to this file
    #[arg(short, long, value_name = "FILE", requires = "c")]
    out: Option<PathBuf>,
    #[command(flatten)]
    roles: RoleArgs,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let (layout, task) = args.layout()?;
    let mut description = describe(&layout);
    if !args.c {
        print(&layout, console);
        return Ok(description);
    }
    let header = c::header(&layout, task.as_ref(), &args.prefix);
    match &args.out {
        Some(out) => {
            overwriting::check(out, [&args.file], "earlier layout", |path| {
                files::start_of(path).is_ok_and(|start| start.starts_with(c::BANNER.as_bytes()))
            })?;
            files::write(out, header.as_bytes())?;
            console.say(format_args!("Wrote {}", out.display()));
        }
        None => console.say(header.trim_end()),
    }
    description["c"] = json!(header);
    Ok(description)
}

impl Args {
    fn layout(&self) -> anyhow::Result<(Layout, Option<Task>)> {
        let not_a_model = match TensorFile::read(&self.file) {
            Ok(model) => return Ok((self.roles.layout(&model.tensors, &self.file)?, None)),
            Err(error) => error,
        };
        let bytes = files::start_of(&self.file).unwrap_or_default();
        let task = match bytes.first() {
            Some(&hushsum_core::wire::VERSION) => files::read_task(&self.file)?,
            _ => return Err(not_a_model.into()),
        };
        ensure!(
            self.roles.is_empty(),
            "a task has fixed its layout; --freeze and --buffer are for a model"
        );
        Ok((task.layout().clone(), Some(task)))
    }
}

pub fn describe(layout: &Layout) -> Value {
    let tensors = layout.entries().iter().map(|entry| {
        let (dtype, role) = (entry.dtype.to_string(), role_name(entry.role));
        json!({ "name": entry.name, "dtype": dtype, "shape": entry.shape, "role": role })
    });
    json!({
        "digest": layout.core().digest().to_string(),
        "values": layout.values(),
        "tensors": tensors.collect::<Value>(),
    })
}

fn print(layout: &Layout, console: &Console) {
    let (values, tensors) = (layout.values().into(), layout.entries().len() as u64);
    console.say(format_args!(
        "{} in {}, in this order:",
        count(values, "value"),
        count(tensors, "tensor")
    ));
    let rows = layout.entries().iter().map(|entry| {
        let name = entry.name.escape_debug().to_string();
        [name, entry.dtype.to_string(), format!("{:?}", entry.shape), role_name(entry.role).into()]
    });
    console.table(["tensor", "type", "shape", "role"], rows);
}
