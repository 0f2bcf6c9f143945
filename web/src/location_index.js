// Indexes each rank's location and held resources by event. It uses only facts and visits, so it supports any program's
// trace.

import { Resources } from "./resources.js";
import { EventType, findPartitionPoint } from "./run.js";

/**
 * @typedef {"unknown" | "rest" | "queue" | "paired" | "office" | "awaitingHouse" | "house" | "retired" | "outside" | "waiting" | "holding"} Location
 * @typedef {object} LocationChange A rank's location from `event` onward.
 * @property {number} event
 * @property {Location} location
 * @property {number} partner −1 for none.
 * @property {number} slot The index of the office slot, the house or the instance; −1 for none.
 * @property {string[]} [awaitedResources] The named resources that the rank has requested and not yet entered.
 * @property {boolean} [isWorking] Whether this rank itself performs the paperwork or the robbery.
 *
 * @typedef {import("./run.js").Visit} Visit
 */

/** @type {Map<number, Location>} */
const LOCATION_BY_EVENT_TYPE = new Map([
  [EventType.rests, "rest"],
  [EventType.joined, "queue"],
  [EventType.paired, "paired"],
  [EventType.assigned, "awaitingHouse"],
  [EventType.retired, "retired"],
  [EventType.end, "retired"],
]);

export class LocationIndex {
  /** @type {number[]} Per rank, the partner in its latest `paired` fact. */
  #partners = [];
  /** @type {number[][]} */
  #stateEnds = [];

  /** @param {import("./run.js").Run} run */
  constructor(run) {
    this.run = run;
    /** @type {Location} The location after a robbery. It is "queue" for a trace without `joined` facts. */
    this.idleLocation = !run.overview.hasGuild ? "outside" : run.overview.hasJoinedFacts ? "rest" : "queue";
    this.resources = new Resources(run);
    /** @type {LocationChange[][]} */
    this.changesByRank = run.eventsByRank.map(() => [
      { event: -1, location: run.overview.isSample ? "unknown" : this.idleLocation, partner: -1, slot: -1 },
    ]);
    /** @type {number[][]} The `state` events, indexed by rank. */
    this.stateEvents = run.eventsByRank.map((events) => events.filter((event) => run.type[event] === EventType.state));
    if (run.overview.hasGuild) for (const visit of run.visits) this.#addPairVisit(visit);
    else this.#addNamedVisits();
    for (let event = 0; event < run.eventCount; event++) if (run.type[event] > EventType.state) this.#addFact(event);
    this.changesByRank = this.changesByRank.map(sortChanges);
  }

  /**
   * @param {number} rank
   * @param {number} event
   */
  getLocation(rank, event) {
    const changes = this.changesByRank[rank];
    return changes[findPartitionPoint(changes.length, (index) => changes[index].event <= event) - 1];
  }

  /** Returns, for each `state` event of `rank`, the event that ends that state. @param {number} rank */
  getStateEnds(rank) {
    this.#stateEnds[rank] ??= [...this.stateEvents[rank].slice(1), this.run.getTruncationEvent(rank)];
    return this.#stateEnds[rank];
  }

  /** Both partners enter and leave at the same events. A named resource changes no location. @param {Visit} visit */
  #addPairVisit({ instance, track, enter, leave, visitors, workers }) {
    if (instance.kind === "named") return;
    for (const rank of visitors) {
      const partner = visitors.find((otherRank) => otherRank !== rank) ?? -1;
      const isWorking = workers.includes(rank);
      if (instance.kind === "office") {
        this.changesByRank[rank].push({ event: enter, location: "office", partner, slot: track, isWorking });
        this.changesByRank[rank].push({ event: leave, location: "awaitingHouse", partner, slot: -1 });
      } else {
        this.changesByRank[rank].push({ event: enter, location: "house", partner, slot: instance.index, isWorking });
        this.changesByRank[rank].push({ event: leave, location: this.idleLocation, partner: -1, slot: -1 });
      }
    }
  }

  /** A rank that holds several instances is located at the most recently entered one. */
  #addNamedVisits() {
    const { run } = this;
    /** @type {{event: number, rank: number, visit?: Visit}[]} The entries and exits, and the requests. */
    const boundaries = run.visits.flatMap((visit) =>
      [visit.enter, visit.leave].map((event) => ({ event, rank: visit.visitors[0], visit })),
    );
    for (let event = 0; event < run.eventCount; event++)
      if (run.type[event] === EventType.request) boundaries.push({ event, rank: run.subject[event] });
    const states = this.changesByRank.map(() => ({
      openVisits: /** @type {Visit[]} */ ([]),
      awaited: /** @type {Set<string>} */ (new Set()),
    }));
    for (const { event, rank, visit } of boundaries
      .filter(({ event }) => event < Infinity)
      .sort((a, b) => a.event - b.event)) {
      const { openVisits, awaited } = states[rank];
      if (!visit) {
        awaited.add(run.getEventName(event));
      } else if (event === visit.enter) {
        awaited.delete(visit.instance.resource);
        openVisits.push(visit);
      } else {
        openVisits.splice(openVisits.indexOf(visit), 1);
      }
      const slot = openVisits.at(-1)?.instance.index ?? -1;
      const location = slot >= 0 ? "holding" : awaited.size > 0 ? "waiting" : "outside";
      this.changesByRank[rank].push({ event, location, partner: -1, slot, awaitedResources: [...awaited] });
    }
  }

  /** @param {number} event */
  #addFact(event) {
    const { rank, type, subject } = this.run;
    const location = LOCATION_BY_EVENT_TYPE.get(type[event]);
    if (!location) return;
    const partner = type[event] === EventType.paired ? subject[event] : -1;
    if (partner >= 0) this.#partners[rank[event]] = partner;
    if (type[event] !== EventType.assigned)
      return void this.changesByRank[rank[event]].push({ event, location, partner, slot: -1 });
    const [ownRank, partnerRank] = [rank[event], this.#partners[rank[event]] ?? -1];
    this.changesByRank[ownRank].push({ event, location, partner: partnerRank, slot: subject[event] });
    this.changesByRank[partnerRank]?.push({ event, location, partner: ownRank, slot: subject[event] });
  }
}

/**
 * Sorts `changes` by event and drops stale pairings: a rank may record `paired` after its partner has recorded the
 * pair's office entry.
 * @param {LocationChange[]} changes
 */
function sortChanges(changes) {
  /** @type {LocationChange[]} */
  const sortedChanges = [];
  for (const change of changes.filter(({ event }) => event < Infinity).sort((a, b) => a.event - b.event)) {
    const isStalePairing = change.location === "paired" && sortedChanges.at(-1)?.partner === change.partner;
    if (!isStalePairing) sortedChanges.push(change);
  }
  return sortedChanges;
}
