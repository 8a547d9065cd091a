//! The config and the keys of a session on shares, with all hosts on this machine.

use std::path::{Path, PathBuf};

use hushsum_engine::mpc::Seat;
use hushsum_engine::{Context, Result, files};
use toml_edit::{Array, ArrayOfTables, DocumentMut, Table, value};

use super::Deployment;
use crate::Identity;

impl Deployment {
    /// Writes a session for programs of 2 to 4 `parties`, to a new or empty `folder`. Returns its config, and then
    /// the key of each party and of the dealer. If it `trains`, it is for the client `client.pem` instead, who may see
    /// the weights.
    pub fn write_session(folder: &Path, parties: usize, trains: bool) -> Result<Vec<PathBuf>> {
        Seat::new(0, parties).at("option `parties`")?;
        let (ports, mut paths) = (Self::new(0, None)?, vec![folder.join("session.toml")]);
        files::new_folder(folder)?;
        let mut host = |name: String, offset| -> Result<Table> {
            let path = folder.join(name);
            let key = Identity::generate(&path)?.public().to_string();
            paths.push(path);
            Ok(Table::from_iter([("address", ports.address(offset)), ("identity", key)]))
        };
        let tables = (0..parties).map(|party| host(format!("party{party}.pem"), party));
        let mut config = DocumentMut::new();
        config["operation"] = value(if trains { "train" } else { "program" });
        if trains {
            let client = Identity::generate(&folder.join("client.pem"))?.public().to_string();
            ["clients", "reveal"]
                .into_iter()
                .for_each(|key| config[key] = value(Array::from_iter([&client])));
        }
        config["party"] = tables.collect::<Result<ArrayOfTables>>()?.into();
        config["dealer"] = host("dealer.pem".into(), parties)?.into();
        files::write(&paths[0], config.to_string().as_bytes()).map(|()| paths)
    }
}
