//! One program as two, so that something else can happen between a forward and a backward pass.

use std::collections::BTreeSet;

use super::node::{Node, Op};
use super::{Graph, Program};

impl Program {
    /// Marks where it will be split. The outputs of the two parts may have the same names.
    pub(crate) fn cut(&self) -> usize {
        let mut graph = self.graph();
        graph.outputs.clear();
        graph.nodes.len()
    }

    /// What came before the `cut`, and the rest. The first saves what the second needs.
    pub(crate) fn split(self, cut: usize) -> [Self; 2] {
        let Graph { mut nodes, names, .. } = std::mem::take(&mut *self.graph());
        let later = nodes.split_off(cut);
        let is_public = |node: &Node| matches!(node.op, Op::Public(_) | Op::Numbers(_));
        let (mut is_live, mut needed) = (vec![false; later.len()], BTreeSet::new());
        for (index, node) in later.iter().enumerate().rev() {
            if is_live[index] || node.is_result() {
                for other in node.needs() {
                    match other.checked_sub(cut) {
                        Some(other) => is_live[other] = true,
                        None => needed.extend((!is_public(&nodes[other])).then_some(other)),
                    }
                }
            }
        }

        let part =
            || Self { graph: Graph { names: names.clone(), ..Graph::default() }.into(), ..self };
        let bare = |node: &Node, op, operands| Node {
            op,
            operands,
            checks: Vec::new(),
            shape: node.shape.clone(),
            ..*node
        };
        let (first, second) = (part(), part());
        for (index, node) in nodes.iter().enumerate() {
            _ = second.append(if is_public(node) {
                node.clone()
            } else {
                bare(node, Op::Saved(index), Vec::new())
            });
        }
        let saves = Vec::from_iter(
            needed.into_iter().map(|index| bare(&nodes[index], Op::Save(index), vec![index])),
        );
        nodes.into_iter().chain(saves).for_each(|node| _ = first.append(node));
        later.into_iter().for_each(|node| _ = second.append(node));
        [first, second]
    }
}
