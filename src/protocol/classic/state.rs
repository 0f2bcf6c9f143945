//! The 17 states of the original algorithm, named as by its authors, and the terminal state `Retired`.

use super::queue::{QueueEntry, RequestKey};
use crate::guild::{House, Rank};

/// A thief's control state. Each variant carries the data that later states of the cycle need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[expect(non_camel_case_types, reason = "the report, logs and traces use these state names")]
// With a word-sized tag, a state is copied in aligned words, which avoids store-forwarding stalls.
#[repr(u64)]
pub enum State {
    // States of both roles.
    Partnership_insert,
    Partnership_wait_for_confirm { entry: QueueEntry },
    Partnership_wait_for_top { entry: QueueEntry },
    Partnership_critical_section { entry: QueueEntry },

    // States of the clerk, which has an odd queue position.
    Partnership_wait_for_partner { entry: QueueEntry },
    Docs_wait_for_top { entry: QueueEntry, burglar: RequestKey },
    Docs_critical_section { entry: QueueEntry, burglar: RequestKey },
    Partnership_release { entry: QueueEntry, burglar: RequestKey },
    House_start_waiting_for_partner { burglar: Rank },
    House_wait_for_partner { burglar: Rank },

    // States of the burglar, which has the next, even position.
    Partnership_notify_partner { entry: QueueEntry, clerk: Rank },
    Docs_start_waiting_for_partner { clerk: Rank },
    Docs_wait_for_partner { clerk: Rank },
    House_request_entry { clerk: Rank, house: House },
    House_wait_for_confirm { clerk: Rank, house: House },
    House_critical_section { clerk: Rank, house: House },
    House_notify_partner { clerk: Rank },

    // The ticket is >= `cutoff_ticket`: the thief only replies to requests.
    Retired { cutoff_ticket: u64 },
}
