//! The executable's name and protocol list, for gildia itself or a custom protocol's binary.

use std::{env, path::PathBuf, sync::OnceLock};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};
use itertools::Itertools;

use crate::catalog::{self, BUILT_IN, Protocol};
use crate::guild::{Assign, FailureScope, HOUSE_LOCK_PREFIX, Scenario};

/// Set once before argument parsing, because the help text and the default values depend on it.
static CUSTOM_PROTOCOLS: OnceLock<Vec<&'static dyn Protocol>> = OnceLock::new();

pub fn register_custom_protocols(protocols: Vec<&'static dyn Protocol>) {
    CUSTOM_PROTOCOLS.get_or_init(|| protocols);
}

/// Returns the program name for help and completions. For a custom protocol, that is the executable's file name.
pub fn get_name() -> String {
    let file_name = get_executable_path().file_name().map(|name| name.to_string_lossy().into_owned());
    file_name.filter(|_| CUSTOM_PROTOCOLS.get().is_some()).unwrap_or("gildia".into())
}

/// Returns the shell-quoted `argv[0]`, for printed commands. An absolute path is reduced to its file name, which is
/// portable between machines.
pub fn get_command_name() -> String {
    let path = get_executable_path();
    let name = path.file_name().filter(|_| path.is_absolute()).unwrap_or(path.as_os_str());
    shlex::try_quote(&name.to_string_lossy()).unwrap_or_default().into_owned()
}

fn get_executable_path() -> PathBuf {
    env::args_os().next().unwrap_or_default().into()
}

/// Lists the protocols, the default first. A custom protocol or lock shadows a built-in one of the same name.
pub fn list_protocols() -> Vec<&'static dyn Protocol> {
    let protocols = CUSTOM_PROTOCOLS.get().into_iter().flatten().chain(BUILT_IN).copied();
    let get_key = |protocol: &&dyn Protocol| {
        (protocol.get_description().name, protocol.get_description().get_house_lock_setting())
    };
    protocols.unique_by(get_key).collect()
}

pub fn create_protocol_parser() -> PossibleValuesParser {
    let descriptions =
        list_protocols().into_iter().map(Protocol::get_description).unique_by(|description| description.name);
    PossibleValuesParser::new(
        descriptions.map(|description| PossibleValue::new(description.name).help(description.about)),
    )
}

pub fn create_lock_parser() -> PossibleValuesParser {
    let locks = list_protocols().into_iter().filter_map(|protocol| protocol.get_description().house_lock);
    PossibleValuesParser::new(locks.map(|lock| PossibleValue::new(lock.name).help(lock.about)))
}

/// Returns the protocol called `name` with `house_lock`, or else with its default lock. The parsers must have accepted both.
pub fn select_protocol(name: &str, house_lock: Option<&str>) -> Result<&'static dyn Protocol> {
    let is_selected = |protocol: &&dyn Protocol| {
        let description = protocol.get_description();
        description.name == name && (house_lock.is_none() || description.house_lock.map(|lock| lock.name) == house_lock)
    };
    let protocol = list_protocols().into_iter().find(is_selected);
    protocol.with_context(|| format!("the {name} protocol has no --house-lock: use --protocol classic"))
}

/// Returns the protocol of `scenario`. Fails if this program lacks it, or if it has nothing that the failures could affect.
pub fn get_protocol(scenario: &Scenario) -> Result<&'static dyn Protocol> {
    let protocol = catalog::find_protocol(&list_protocols(), scenario).with_context(|| {
        let lock = scenario.house_lock.as_ref().map(|name| format!(" with the lock {name:?}")).unwrap_or_default();
        format!("{} has no protocol {:?}{lock}", get_name(), scenario.protocol)
    })?;
    let has_house_lock = scenario.charter.assign != Assign::Free
        && protocol.get_message_kinds().iter().any(|kind| kind.starts_with(HOUSE_LOCK_PREFIX));
    let failures = scenario.charter.failures;
    ensure!(
        has_house_lock || !failures.is_enabled() || failures.scope == FailureScope::All,
        "the {} has no house lock: use the failure scope all",
        scenario.describe_protocol()
    );
    Ok(protocol)
}
