//! The states of a `relay` thief. States that `token` also has use the same names.

use crate::guild::{House, Rank};

/// A thief's control state. The coordinator role is independent of it: the coordinator also runs this cycle. In the
/// variant names, `keeper` is the coordinator and `place` is an office slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[expect(non_camel_case_types, reason = "the report, logs and traces use these state names")]
pub enum State {
    // States of both roles.
    Partnership_insert,
    Partnership_wait_for_keeper,

    // States of the clerk.
    Docs_wait_for_place { burglar: Rank },
    Docs_critical_section { burglar: Rank },
    House_wait_for_partner { burglar: Rank },

    // States of the burglar.
    House_wait_for_keeper { clerk: Rank },
    House_critical_section { clerk: Rank, house: House },

    // All robberies are complete: the thief only forwards messages to the coordinator.
    Retired,
}
