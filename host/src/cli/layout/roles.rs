//! Which of a model's tensors are trained, only averaged, or left out.

use std::path::Path;

use anyhow::{Context, ensure};
use hushsum::round::Layout;
use hushsum::tensor::Tensors;
use hushsum_core::layout::Role;
use wildmatch::WildMatch;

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
    pub fn is_empty(&self) -> bool {
        self.freeze.is_empty() && self.buffer.is_empty()
    }

    pub fn layout(&self, model: &Tensors, path: &Path) -> anyhow::Result<Layout> {
        let layout = || {
            let (frozen, buffers) = (
                patterns("--freeze", &self.freeze, model)?,
                patterns("--buffer", &self.buffer, model)?,
            );
            let matches =
                |patterns: &[WildMatch], name| patterns.iter().any(|pattern| pattern.matches(name));
            let all = Layout::of(model)?;
            let kept = all.entries().iter().filter(|entry| !matches(&frozen, &entry.name));
            let entries: Vec<_> = kept
                .map(|entry| {
                    let role =
                        if matches(&buffers, &entry.name) { Role::Buffer } else { entry.role };
                    hushsum::round::Entry { role, ..entry.clone() }
                })
                .collect();
            ensure!(!entries.is_empty(), "--freeze leaves no tensor");
            Ok(Layout::new(entries)?)
        };
        layout().with_context(|| path.display().to_string())
    }
}

/// A pattern that matches nothing is most likely misspelt.
fn patterns(flag: &str, texts: &[String], model: &Tensors) -> anyhow::Result<Vec<WildMatch>> {
    let compile = |text: &String| {
        let pattern = WildMatch::new(text);
        ensure!(
            model.keys().any(|name| pattern.matches(name)),
            "{flag} {text:?} matches no tensor"
        );
        Ok(pattern)
    };
    texts.iter().map(compile).collect()
}

pub fn role_name(role: Role) -> &'static str {
    match role {
        Role::Trained => "trained",
        Role::Buffer => "buffer",
    }
}
