// The in-memory run: event columns sorted by time. An event is identified by its index in the columns.

import { Knowledge } from "./knowledge.js";

/** The event types that the page distinguishes, keyed by their trace names. All remaining types map to `other`. */
export const EventType = Object.freeze({
  send: 0,
  recv: 1,
  state: 2,
  joined: 3,
  paired: 4,
  assigned: 5,
  retired: 6,
  end: 7,
  rests: 8,
  request: 9,
  crash: 10,
  other: 11,
});

/**
 * @typedef {object} Overview
 * @property {boolean} hasGuild
 * @property {boolean} hasResources
 * @property {boolean} hasJoinedFacts Whether the trace records `joined` facts.
 * @property {number} thiefCount
 * @property {number} deskCount
 * @property {number} houseCount
 * @property {number} firstHouse The number of the first house.
 * @property {[string, string[]][]} states The state names of each protocol role.
 * @property {string[]} messageKinds The protocol's message kinds.
 * @property {string | null} divergenceLocation The trace location at which the trace diverges from the protocol implementation.
 * @property {number} firstEvent The index of the first displayed event. Earlier events only establish the initial state.
 * @property {{from: number, to: number, runDuration: number} | null} timeRange Null for an entire run.
 * @property {boolean} isSample Whether the events are a sample, with no earlier state available.
 * @property {[number, number][]} truncatedRanks The ranks whose traces are truncated, each with its last event.
 * @property {string[]} files
 *
 * @typedef {object} PageData Mirrors the JSON of page_data.rs.
 * @property {Overview} overview
 * @property {import("./verdict.js").Findings} findings
 * @property {Record<"timeDelta" | "rank" | "descriptor" | "sendOffset" | "clock" | "line", number[]>} events
 * @property {EventDescriptor[]} descriptors
 * @property {Instance[]} instances The office, the houses by number, and then the instances of named resources.
 * @property {VisitRow[]} visits
 * @property {import("./knowledge.js").KnowledgeDeltas | null} knowledge
 * @property {{send: number, to: number, event: number}[]} losses The messages that an injected failure has lost.
 * @property {import("./cause.js").Cause | null} cause
 * @property {{moveCount: number, isOver: boolean}} [savedGame] Present in a page that `play` has saved.
 *
 * @typedef {object} EventDescriptor The properties that many events share. Mirrors event_columns.rs.
 * @property {string} eventType
 * @property {number} subject
 * @property {string} name A message kind, a state name, or a requested resource.
 * @property {string} description
 * @property {string} [outputLine]
 * @property {string} [token] The name of the token that the message transfers.
 * @property {number} thread
 * @property {boolean} isDelayed
 * @property {boolean} isDropped
 *
 * @typedef {object} Instance The office, a house, or an instance of a named resource.
 * @property {"office" | "house" | "named"} kind
 * @property {number} index A house's number.
 * @property {string} resource
 * @property {string} label
 * @property {number} capacity
 *
 * @typedef {object} Visit A visit to any instance. An event index beyond the page's range is Infinity.
 * @property {Instance} instance
 * @property {number} track
 * @property {number | null} ordinal The ordinal among the entire run's visits to the resource, or null if unknown.
 * @property {number} enter
 * @property {number} leave
 * @property {number} reopen
 * @property {number | null} cooldownEnd The real time at which the cooldown ends, if no event ends it.
 * @property {number[]} visitors A pair in the guild, and otherwise one rank.
 * @property {number[]} workers The ranks of `visitors` that recorded the entry event.
 * @property {number} units
 * @property {string} class Empty if the visit has no class.
 *
 * @typedef {Omit<Visit, "instance" | "enter" | "leave" | "reopen"> & {instance: number} &
 *   Record<"enter" | "leave" | "reopen", number | null>} VisitRow
 *
 * @typedef {"real" | "logical"} Axis
 */

const MAX_UNDELIVERED_COUNT = 20_000;
const HIGH_RATE_WINDOW_NS = 3e9;

/**
 * Returns how many indexes below `length` satisfy `predicate`, by binary search. `predicate` must hold for a prefix
 * only.
 * @param {number} length
 * @param {(index: number) => boolean} predicate
 */
export function findPartitionPoint(length, predicate) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (predicate(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * Returns the index of the last element of the sorted `values` that is at most `limit`, or −1.
 * @param {ArrayLike<number>} values
 * @param {number} limit
 */
export const findLastIndexAtMost = (values, limit) =>
  findPartitionPoint(values.length, (index) => values[index] <= limit) - 1;

export class Run {
  /** Linked lists: a send points to one of its receives, and each receive to the next. 0 terminates a list. */
  #nextReceive;

  /** @param {string} base64 Base64-encoded, gzipped JSON. */
  static async fromBase64(base64) {
    const binaryString = atob(base64);
    const bytes = new Uint8Array(binaryString.length);
    for (let index = 0; index < binaryString.length; index++) bytes[index] = binaryString.charCodeAt(index);
    const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    /** @type {PageData} */
    const data = await new Response(json).json();
    return new Run(data, data.savedGame?.isOver === false);
  }

  /**
   * @param {PageData} data
   * @param {boolean} isOngoing Whether unfinished ranks will record more events.
   */
  constructor(data, isOngoing = false) {
    const { overview, findings, events: columns, descriptors, instances, visits: visitRows, knowledge } = data;
    this.cause = data.cause;
    this.savedGame = data.savedGame;
    this.overview = overview;
    this.findings = findings;
    this.firstEvent = overview.firstEvent;
    this.isOngoing = isOngoing;
    this.truncatedRanks = new Map(isOngoing ? [] : overview.truncatedRanks);
    const { timeRange, isSample } = overview;
    /** Whether the events of a live run span too short a time to be animated. */
    this.isHighRate = isSample || (timeRange !== null && timeRange.to - timeRange.from < HIGH_RATE_WINDOW_NS);
    this.eventCount = columns.rank.length;
    this.rank = columns.rank;
    this.descriptorIndex = columns.descriptor;
    this.descriptors = descriptors;
    /** The distinct message kinds and state names. */
    this.names = [...new Set(descriptors.map(({ name }) => name))];
    const indexByName = new Map(this.names.map((name, index) => [name, index]));
    const typeByName = new Map(Object.entries(EventType));
    /** @param {number[]} valueByDescriptor */
    const expandColumn = (valueByDescriptor) =>
      new Int32Array(columns.descriptor).map((descriptorIndex) => valueByDescriptor[descriptorIndex]);
    this.type = expandColumn(descriptors.map(({ eventType }) => typeByName.get(eventType) ?? EventType.other));
    /** The rank or house that each event refers to. For a send, −1 means a broadcast. */
    this.subject = expandColumn(descriptors.map(({ subject }) => subject));
    /** Each event's message kind or state name, as an index into `names`. */
    this.nameIndex = expandColumn(descriptors.map(({ name }) => indexByName.get(name) ?? -1));
    this.clock = columns.clock;
    this.line = columns.line;
    /** For a receive, the index of its send; otherwise −1. */
    this.send = new Int32Array(this.eventCount);
    this.#nextReceive = new Int32Array(this.eventCount);
    this.instances = instances;
    /** @type {Visit[]} Sorted by entry event. */
    this.visits = visitRows.map((row) => ({
      ...row,
      instance: instances[row.instance],
      enter: row.enter ?? Infinity,
      leave: row.leave ?? Infinity,
      reopen: row.reopen ?? Infinity,
    }));
    /** The display noun for a rank. */
    this.rankNoun = overview.hasGuild ? "Thief" : "Rank";
    this.robberies = this.visits.filter(({ instance }) => instance.kind === "house");
    /** The visits that measure the run's length: robberies in a guild, and otherwise all visits. */
    this.primaryVisits = overview.hasGuild ? this.robberies : this.visits;
    this.knowledge = knowledge && new Knowledge(knowledge, overview.thiefCount);
    /** @type {number[][]} Event indexes, indexed by rank. */
    this.eventsByRank = Array.from({ length: overview.thiefCount }, () => []);
    /** @type {number[]} */
    this.receives = [];
    /** @type {Set<number>} */
    this.kinds = new Set();
    /** Each event's coordinate on both axes, in nanoseconds and in steps. Both arrays are sorted. */
    this.axes = { real: new Float64Array(this.eventCount), logical: new Float64Array(this.eventCount) };
    for (let event = 0; event < this.eventCount; event++)
      this.#indexEvent(event, columns.timeDelta[event], columns.sendOffset[event]);
    /** For each receive, the minimum send index over it and all later receives. */
    this.earliestSend = new Int32Array(this.receives.length);
    for (let index = this.receives.length - 1, minSend = this.eventCount; index >= 0; index--) {
      minSend = Math.min(minSend, this.send[this.receives[index]]);
      this.earliestSend[index] = minSend;
    }
    /** Sorted by send event. Empty for a sample, which may omit the receives of delivered messages. */
    this.undelivered = overview.isSample ? [] : this.#findUndelivered(data.losses);
    const hasThreads = descriptors.some(({ thread }) => thread > 0);
    /** The ordinals of each rank's threads, in ascending order. */
    this.threadsByRank = this.eventsByRank.map((events) =>
      [...new Set([0, ...(hasThreads ? events.map((event) => this.getDescriptor(event).thread) : [])])].sort(
        (a, b) => a - b,
      ),
    );
    for (const [rank, events] of this.eventsByRank.entries())
      if (this.hasCrashed(rank)) this.truncatedRanks.set(rank, events[events.length - 1]);
    const latencies = this.receives
      .slice(-100)
      .map((event) => this.axes.real[event] - this.axes.real[this.send[event]]);
    /** The mean latency of the last 100 messages, in nanoseconds. */
    this.meanLatency =
      latencies.length > 0 ? latencies.reduce((sum, latency) => sum + latency) / latencies.length : 1e9;
  }

  /** @param {number} event */
  getEventName(event) {
    return this.names[this.nameIndex[event]] ?? "";
  }

  /** @param {number} event */
  getDescriptor(event) {
    return this.descriptors[this.descriptorIndex[event]];
  }

  /** Returns the description of `event`, to be appended to the rank's name. @param {number} event */
  describeEvent(event) {
    const { description, outputLine } = this.getDescriptor(event);
    return outputLine === undefined ? description : `${description}: "${outputLine}"`;
  }

  /** Whether the last event of `rank` is an injected crash. @param {number} rank */
  hasCrashed(rank) {
    return this.type[this.eventsByRank[rank].at(-1) ?? -1] === EventType.crash;
  }

  /**
   * Returns the event of `rank` at `line` of its trace file, or −1.
   * @param {number} rank
   * @param {number} line
   */
  findEventOnLine(rank, line) {
    const rankEvents = this.overview.isSample ? [] : (this.eventsByRank[rank] ?? []);
    const event = rankEvents[findPartitionPoint(rankEvents.length, (index) => this.line[rankEvents[index]] < line)];
    return this.line[event] === line ? event : -1;
  }

  /**
   * Returns the events that `violations` cite, with −1 for each event that is not loaded.
   * @param {import("./verdict.js").Violation[]} violations
   */
  findCitedEvents(violations) {
    return violations.flatMap(({ events }) => events.map(({ rank, line }) => this.findEventOnLine(rank, line)));
  }

  /** Returns the last event of `rank` if its trace is truncated, and otherwise Infinity. @param {number} rank */
  getTruncationEvent(rank) {
    return this.truncatedRanks.get(rank) ?? Infinity;
  }

  /** Returns the last event up to which an unterminated `visit` is known to be open. @param {Visit} visit */
  getLastKnownEvent({ workers }) {
    return Math.max(...workers.map((rank) => this.getTruncationEvent(rank)));
  }

  /** Lists the receives of `send`. The list is empty if `send` is not a send event. @param {number} send */
  listReceives(send) {
    const receives = [];
    for (
      let event = this.#nextReceive[send];
      event > 0 && this.type[send] === EventType.send;
      event = this.#nextReceive[event]
    )
      receives.push(event);
    return receives;
  }

  /**
   * Calls `callback` for each delivered message sent at or before `lastEvent` and received at or after `firstEvent`.
   * Stops when `callback` returns false.
   * @param {number} firstEvent
   * @param {number} lastEvent
   * @param {(send: number, receive: number) => boolean} callback
   */
  forEachMessage(firstEvent, lastEvent, callback) {
    for (
      let index = findLastIndexAtMost(this.receives, firstEvent - 1) + 1;
      this.earliestSend[index] <= lastEvent;
      index++
    ) {
      const receive = this.receives[index];
      if (this.send[receive] <= lastEvent && !callback(this.send[receive], receive)) return;
    }
  }

  /**
   * Returns, per rank, its last event that happened before `event`, or −1.
   * @param {number} event
   */
  computeCausalPast(event) {
    const frontier = new Int32Array(this.overview.thiefCount).fill(-1);
    frontier[this.rank[event]] = event;
    for (let index = findLastIndexAtMost(this.receives, event); index >= 0; index--) {
      const receive = this.receives[index];
      const send = this.send[receive];
      if (receive <= frontier[this.rank[receive]] && send > frontier[this.rank[send]]) frontier[this.rank[send]] = send;
    }
    return frontier;
  }

  /**
   * Indexes `event` and computes its coordinates. Logical time preserves event order but not durations: an event takes
   * 1 step, a message 3 steps, and any `timeDelta` above 1 ms takes 4 steps.
   * @param {number} event
   * @param {number} timeDelta
   * @param {number} sendOffset
   */
  #indexEvent(event, timeDelta, sendOffset) {
    const { real, logical } = this.axes;
    const rankEvents = this.eventsByRank[this.rank[event]];
    real[event] = (event > 0 ? real[event - 1] : 0) + timeDelta;
    let step = event > 0 ? logical[event - 1] + (timeDelta > 1e6 ? 4 : 0.001) : 0;
    if (rankEvents.length > 0)
      step = Math.max(
        step,
        logical[rankEvents[rankEvents.length - 1]] + (this.type[event] === EventType.state ? 0.3 : 1),
      );
    this.send[event] = sendOffset > 0 ? event - sendOffset : -1;
    if (sendOffset > 0) {
      step = Math.max(step, logical[event - sendOffset] + 3);
      this.receives.push(event);
      this.#nextReceive[event] = this.#nextReceive[event - sendOffset];
      this.#nextReceive[event - sendOffset] = event;
    }
    if (this.type[event] === EventType.send) this.kinds.add(this.nameIndex[event]);
    logical[event] = step;
    rankEvents.push(event);
  }

  /**
   * Returns the messages that have no receive. `lossEvent` is Infinity for one that is still in flight.
   * @param {PageData["losses"]} losses
   */
  #findUndelivered(losses) {
    const receiveCounts = new Int32Array(this.eventCount);
    for (const receive of this.receives) receiveCounts[this.send[receive]]++;
    /** @type {Map<number, Set<number>>} */
    const pendingRecipients = new Map();
    for (
      let send = this.eventCount - 1, undeliveredCount = 0;
      send >= 0 && undeliveredCount < MAX_UNDELIVERED_COUNT;
      send--
    ) {
      const isBroadcast = this.subject[send] < 0;
      if (this.type[send] !== EventType.send || receiveCounts[send] >= (isBroadcast ? this.eventsByRank.length - 1 : 1))
        continue;
      const recipients = isBroadcast
        ? [...this.eventsByRank.keys()].filter((recipient) => recipient !== this.rank[send])
        : [this.subject[send]];
      pendingRecipients.set(send, new Set(recipients));
      undeliveredCount += recipients.length;
    }
    for (const receive of pendingRecipients.size > 0 ? this.receives : [])
      pendingRecipients.get(this.send[receive])?.delete(this.rank[receive]);
    const lossEvents = new Map(losses.map(({ send, to, event }) => [`${send} ${to}`, event]));
    return [...pendingRecipients]
      .reverse()
      .flatMap(([send, recipients]) =>
        [...recipients].map((to) => ({ send, to, lossEvent: lossEvents.get(`${send} ${to}`) ?? Infinity })),
      );
  }
}
