//! The states of a `token` thief. States that `classic` also has use the same names.

use crate::guild::{House, Rank};

/// A thief's control state. In `Docs_wait_for_place`, the clerk waits for an office slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[expect(non_camel_case_types, reason = "the report, logs and traces use these state names")]
pub enum State {
    // States of both roles.
    Partnership_insert,
    Partnership_wait_for_token,

    // States of the clerk, which has an even ticket.
    Partnership_wait_for_partner { ticket: u64 },
    Docs_wait_for_place { ticket: u64, burglar: Rank },
    Docs_critical_section { ticket: u64, burglar: Rank },
    House_wait_for_partner { burglar: Rank },

    // States of the burglar, which has the next, odd ticket.
    Docs_wait_for_partner { clerk: Rank },
    House_request_entry { clerk: Rank, house: House },
    House_wait_for_token { clerk: Rank, house: House },
    House_critical_section { clerk: Rank, house: House },

    // The ticket is >= `cutoff_ticket`: the thief only serves lock requests and coordinates its semaphore epochs.
    Retired,
}
