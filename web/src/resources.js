// The diagram tracks of all instances: the office, the houses and the instances of named resources.

import { findPartitionPoint } from "./run.js";

/**
 * @typedef {import("./run.js").Instance} Instance
 * @typedef {import("./run.js").Visit} Visit
 *
 * @typedef {object} Track Non-overlapping visits to one instance.
 * @property {string} label
 * @property {boolean} isOverCapacity Whether the track exists only because a rule was violated.
 * @property {Visit[]} visits
 */

/** The number of tracks that an instance has even without visits, if its capacity is that large. */
const MIN_TRACK_COUNTS = { office: 4, house: 1, named: 0 };
/** Track limits for named resources, per instance and in total, which keep the rank lanes inside the viewport. */
const MAX_TRACKS_PER_INSTANCE = 8;
const MAX_TRACK_COUNT = 24;

/**
 * Returns the index of the last visit of `track` that began at or before `event`, or −1.
 * @param {Track} track
 * @param {number} event
 */
export const findVisitIndex = (track, event) =>
  findPartitionPoint(track.visits.length, (index) => track.visits[index].enter <= event) - 1;

/**
 * Formats the non-default units and class of `allocation`, as in "×2 north".
 * @param {{units: number, class: string}} allocation
 */
export const formatAllocation = (allocation) =>
  [allocation.units !== 1 && `×${allocation.units}`, allocation.class].filter(Boolean).join(" ");

/** Formats the ranks and allocation of `visit`, as in "0 + 1" or "3 ×2 north". @param {Visit} visit */
export const formatHolder = (visit) => `${visit.visitors.join(" + ")} ${formatAllocation(visit)}`.trim();

/** Formats the instance and allocation of `visit`, as in "house 2" or "boat 1 ×2 north". @param {Visit} visit */
export const formatInstance = (visit) => `${visit.instance.label} ${formatAllocation(visit)}`.trim();

export class Resources {
  #activeCache = { event: -2, visits: /** @type {Visit[]} */ ([]) };

  /** @param {import("./run.js").Run} run */
  constructor(run) {
    this.run = run;
    const visitsByInstance = Map.groupBy(run.visits, ({ instance }) => instance);
    const getTracks = (/** @type {Instance} */ instance) =>
      buildTracks(instance, visitsByInstance.get(instance) ?? [], run.overview.isSample);
    const { office = [], house: houses = [], named = [] } = Object.groupBy(run.instances, ({ kind }) => kind);
    const { compare } = new Intl.Collator("en", { numeric: true });
    this.namedInstances = named.sort((a, b) => compare(a.label, b.label));
    this.namedVisits = run.visits.filter(({ instance }) => instance.kind === "named");
    this.officeCapacity = office[0]?.capacity ?? 0;
    this.officeTracks = office.flatMap(getTracks);
    /** Indexed by house number. A large guild has only the houses that are visited on this page. */
    this.houseTracks = new Map(houses.map((instance) => [instance.index, getTracks(instance)]));
    this.namedTracks = this.#selectNamedTracks(getTracks);
    /** The tracks that the diagram draws, from top to bottom. */
    this.tracks = [this.officeTracks, ...this.houseTracks.values(), this.namedTracks].flat();
  }

  /** Lists the visits to named resources that are open or in cooldown after `event`. @param {number} event */
  listActiveVisits(event) {
    if (this.#activeCache.event !== event) {
      const visits = this.namedVisits.filter(({ enter, reopen }) => enter <= event && event < reopen);
      this.#activeCache = { event, visits };
    }
    return this.#activeCache.visits;
  }

  /** Applies the track limits. @param {(instance: Instance) => Track[]} getTracks */
  #selectNamedTracks(getTracks) {
    const citedEvents = new Set(this.run.findCitedEvents(this.run.findings.violations));
    const citedInstances = new Set(
      this.namedVisits.filter(({ enter }) => citedEvents.has(enter)).map(({ instance }) => instance),
    );
    // Instances cited by a violation are sorted first, so that the track limit does not omit them.
    const getPriority = (/** @type {Instance} */ instance) => Number(citedInstances.has(instance));
    /** @type {Track[]} */
    const selectedTracks = [];
    let omittedCount = 0;
    for (const instance of this.namedInstances.toSorted((a, b) => getPriority(b) - getPriority(a))) {
      const tracks = getTracks(instance);
      const visibleTracks = tracks.slice(0, Math.min(MAX_TRACKS_PER_INSTANCE, MAX_TRACK_COUNT - selectedTracks.length));
      selectedTracks.push(...visibleTracks);
      omittedCount += tracks.length - visibleTracks.length;
    }
    if (omittedCount > 0)
      selectedTracks.push({ label: `${omittedCount} more lanes`, isOverCapacity: false, visits: [] });
    return selectedTracks;
  }
}

/** @type {(instance: Instance, visits: Visit[], isSample: boolean) => Track[]} */
function buildTracks({ kind, label, capacity }, visits, isSample) {
  const visitsByTrack = Map.groupBy(visits, ({ track }) => track);
  const minTrackCount = Math.min(capacity, MIN_TRACK_COUNTS[kind]);
  const trackCount = Math.max(minTrackCount, Math.max(...visitsByTrack.keys()) + 1);
  return Array.from({ length: trackCount }, (_, index) => ({
    label: kind === "office" ? "office" : label,
    isOverCapacity: index >= capacity && !isSample,
    visits: visitsByTrack.get(index) ?? [],
  }));
}
