//! `hushsum layout`

use std::path::PathBuf;

use anyhow::Context;
use hushsum::round::{Layout, Task};
use hushsum::service::read_task;
use hushsum::tensor::TensorFile;
use hushsum::workflow::{self, Roles, Source};
use hushsum_console::{Console, count};
use hushsum_engine::files;
use hushsum_engine::text::name_of;
use serde_json::{Value, json};

/// Show the order in which devices send a model's values, or write it as C or Rust for firmware
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum layout --c task.bin -o layout.h")]
pub struct Args {
    /// A task, or the model that one will be made from
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Print a C header
    #[arg(long, group = "language")]
    c: bool,
    /// Print a Rust module, from a task
    #[arg(long, group = "language")]
    rust: bool,
    /// The start of each name in the header
    #[arg(long, value_name = "NAME", default_value = workflow::DEFAULT_PREFIX, value_parser = workflow::check_prefix, requires = "c")]
    prefix: String,
    /// Write the header or the module to this file
    #[arg(short, long, value_name = "FILE", requires = "language")]
    out: Option<PathBuf>,
    #[command(flatten)]
    roles: RoleArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tensors")]
pub struct RoleArgs {
    /// Leave out the tensors with this name, in which * stands for anything
    #[arg(long, value_name = "NAME")]
    freeze: Vec<String>,
    /// Only average these tensors, as is done with integers and batch-norm statistics
    #[arg(long, value_name = "NAME")]
    buffer: Vec<String>,
}

impl RoleArgs {
    pub fn roles(&self) -> Roles {
        Roles { freeze: self.freeze.clone(), buffer: self.buffer.clone() }
    }
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let (layout, task) = args.layout()?;
    let mut description = describe(&layout);
    if !args.c && !args.rust {
        print(&layout, console);
        return Ok(description);
    }
    let (language, header) = match args.rust {
        true => (
            "rust",
            workflow::rust_module(&task.context("--rust needs a task, from `hushsum task new`")?),
        ),
        false => ("c", workflow::c_header(&layout, task.as_ref(), &args.prefix)?),
    };
    match &args.out {
        Some(out) => {
            workflow::write_layout(&header, out, &args.file)?;
            console.say(format_args!("Wrote {}", out.display()));
        }
        None => console.say(header.trim_end()),
    }
    description[language] = json!(header);
    Ok(description)
}

impl Args {
    fn layout(&self) -> anyhow::Result<(Layout, Option<Task>)> {
        let roles = self.roles.roles();
        let not_a_model = match TensorFile::read(&self.file) {
            Ok(model) => {
                let (model, _) = Source::named(&self.file.to_string_lossy(), model).read_model()?;
                let layout = roles
                    .layout(&model.tensors)
                    .with_context(|| self.file.display().to_string())?;
                return Ok((layout, None));
            }
            Err(error) => error,
        };
        let bytes = files::start_of(&self.file).unwrap_or_default();
        let task = match bytes.first() {
            Some(&hushsum_core::wire::VERSION) => read_task(&self.file)?,
            _ => return Err(not_a_model.into()),
        };
        Ok((roles.layout_of_task(&task)?, Some(task)))
    }
}

pub fn describe(layout: &Layout) -> Value {
    let tensors = layout.entries().iter().map(|entry| {
        let (dtype, role) = (entry.dtype.to_string(), name_of(&entry.role));
        json!({ "name": entry.name, "dtype": dtype, "shape": entry.shape, "role": role })
    });
    json!({
        "digest": layout.core().digest().to_string(),
        "values": layout.values(),
        "tensors": tensors.collect::<Value>(),
    })
}

fn print(layout: &Layout, console: &Console) {
    let (values, tensors) = (layout.values(), layout.entries().len());
    console.say(format_args!(
        "{} in {}, in this order:",
        count(values, "value"),
        count(tensors, "tensor")
    ));
    let rows = layout.entries().iter().map(|entry| {
        let name = entry.name.escape_debug().to_string();
        [name, entry.dtype.to_string(), format!("{:?}", entry.shape), name_of(&entry.role)]
    });
    console.table(["tensor", "type", "shape", "role"], rows);
}
