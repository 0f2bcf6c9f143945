// Builds a plain-data snapshot of the guild at one cursor position: each thief's location and each resource's status.

import { findVisitIndex } from "./resources.js";

/**
 * @typedef {import("./location_index.js").LocationIndex} LocationIndex
 * @typedef {import("./run.js").Visit} Visit
 * @typedef {number[]} Group The ranks of one thief or one pair.
 * @typedef {{slot: number, isOverCapacity: boolean, groups: Group[]}} OfficeSlot The two desks of one office slot.
 * @typedef {"free" | "robbery" | "quarantine" | "clash" | "unknown"} HouseStatus
 * @typedef {{house: number, status: HouseStatus, number: number | null, occupants: Group[], waitingGroups: Group[]}} HouseSnapshot
 * @typedef {{rank: number, units: number, class: string}} Holder
 * @typedef {{label: string, capacity: number, occupants: Holder[], cooldownUnits: number, isViolated: boolean}} InstanceSnapshot
 * @typedef {{rank: number, label: string, items: string[]}} Deferral
 */

/** Above these counts, only the items in use are displayed, up to the same count. */
const DISPLAY_LIMITS = { officeSlots: 18, houses: 48, instances: 24, deferrals: 24 };

/**
 * @param {LocationIndex} locations
 * @param {number} cursor
 * @param {number} time The real time in nanoseconds, for cooldowns that no event ends.
 */
export function buildSnapshot(locations, cursor, time) {
  const { run } = locations;
  const currentLocations = run.eventsByRank.map((_, rank) => locations.getLocation(rank, cursor));
  const truncatedRanks = [...currentLocations.keys()].filter((rank) => run.getTruncationEvent(rank) <= cursor);
  const groupsByLocation = groupByLocation(currentLocations);
  const getGroups = (/** @type {string} */ location, slot = -1) => groupsByLocation.get(`${location} ${slot}`) ?? [];
  /** @param {string[]} locationNames */
  const listRanksAt = (...locationNames) =>
    [...currentLocations.keys()].filter((rank) => locationNames.includes(currentLocations[rank].location));
  const requestedHouses = new Set(
    currentLocations.filter(({ location }) => location === "awaitingHouse").map(({ slot }) => slot),
  );
  const houses = buildHouses(locations, cursor, time, { getGroups, requestedHouses });
  const listAwaitedResources = (/** @type {number} */ rank) => currentLocations[rank].awaitedResources ?? [];
  return {
    idleRanks: listRanksAt("rest", "retired", "outside"),
    retiredRanks: listRanksAt("retired"),
    truncatedRanks,
    queue: buildQueue(locations, cursor, getGroups("queue").flat()),
    pairs: buildPairs(locations, cursor, getGroups("paired")),
    requesters: [...currentLocations.keys()]
      .map((rank) => ({ rank, resources: listAwaitedResources(rank) }))
      .filter(({ resources }) => resources.length > 0),
    office: buildOffice(locations, getGroups),
    /** `house` is −1 until the pair is assigned one. */
    houseRequests: [...requestedHouses]
      .sort((a, b) => a - b)
      .flatMap((house) => getGroups("awaitingHouse", house).map((group) => ({ house, group }))),
    houses,
    instances: buildInstances(locations, cursor, time),
    deferrals: buildDeferrals(locations, cursor),
  };
}

/** @typedef {ReturnType<typeof buildSnapshot>} Snapshot */

/**
 * Groups the ranks by location and slot, in arrival order. Co-located partners form one group.
 * @param {import("./location_index.js").LocationChange[]} currentLocations The latest change of each rank.
 */
function groupByLocation(currentLocations) {
  /** @type {Map<string, Group[]>} */
  const groupsByLocation = new Map();
  const keys = currentLocations.map(({ location, slot }) => `${location} ${slot}`);
  for (const rank of [...currentLocations.keys()].sort(
    (a, b) => currentLocations[a].event - currentLocations[b].event,
  )) {
    const { partner } = currentLocations[rank];
    const isColocatedPair =
      partner !== rank && currentLocations[partner]?.partner === rank && keys[partner] === keys[rank];
    if (isColocatedPair && partner < rank) continue;
    const groups = groupsByLocation.get(keys[rank]) ?? [];
    groups.push(isColocatedPair ? [rank, partner] : [rank]);
    groupsByLocation.set(keys[rank], groups);
  }
  return groupsByLocation;
}

/**
 * Selects all items if `totalCount` is at most `maxCount`, and otherwise the `occupied` ones. `hiddenCount` counts the
 * omitted items, and `areHiddenFree` is true if none of them is occupied.
 * @template T
 * @param {number} totalCount
 * @param {number} maxCount
 * @param {number[]} occupiedIndexes
 * @param {(index: number) => T} buildItem
 */
function selectVisible(totalCount, maxCount, occupiedIndexes, buildItem) {
  const indexes =
    totalCount <= maxCount ? [...Array(totalCount).keys()] : occupiedIndexes.sort((a, b) => a - b).slice(0, maxCount);
  return {
    visible: indexes.map(buildItem),
    hiddenCount: totalCount - indexes.length,
    areHiddenFree: occupiedIndexes.length <= maxCount,
  };
}

/**
 * Sorts the `ranks` that have a request in a Lamport queue by (stamp, rank). The other ranks follow in arrival order.
 * @param {LocationIndex} locations
 * @param {number} cursor
 * @param {number[]} ranks
 */
function buildQueue({ run }, cursor, ranks) {
  const entries = ranks.map((rank) => ({ rank, stamp: run.knowledge?.getOwnStamp(rank, cursor) ?? -1 }));
  const stampedEntries = entries.filter(({ stamp }) => stamp >= 0).sort((a, b) => a.stamp - b.stamp || a.rank - b.rank);
  return [...stampedEntries, ...entries.filter(({ stamp }) => stamp < 0)];
}

/**
 * Sorts the pairs as a Lamport queue admits them to the office, or else by arrival. `awaitedPartner` is −1 once both
 * partners know of the pair.
 * @param {LocationIndex} locations
 * @param {number} cursor
 * @param {Group[]} groups
 */
function buildPairs(locations, cursor, groups) {
  const groupByRank = new Map(groups.flatMap((group) => group.map((rank) => [rank, group])));
  const sortedRanks = buildQueue(locations, cursor, groups.flat()).map(({ rank }) => rank);
  return [...new Set(sortedRanks.map((rank) => groupByRank.get(rank) ?? []))].map((group) => ({
    group,
    awaitedPartner: group.length === 1 ? locations.getLocation(group[0], cursor).partner : -1,
  }));
}

/**
 * @param {LocationIndex} locations
 * @param {(location: string, slot?: number) => Group[]} getGroups
 */
function buildOffice({ resources, run }, getGroups) {
  const { officeCapacity: slotCount, officeTracks } = resources;
  const { isSample } = run.overview;
  const occupied = [...officeTracks.keys()].filter((slot) => getGroups("office", slot).length > 0);
  /** @returns {OfficeSlot} */
  const buildItem = (/** @type {number} */ slot) => ({
    slot,
    isOverCapacity: slot >= slotCount && !isSample,
    groups: getGroups("office", slot),
  });
  const office = selectVisible(
    slotCount,
    DISPLAY_LIMITS.officeSlots,
    occupied.filter((slot) => slot < slotCount),
    buildItem,
  );
  office.visible.push(...occupied.filter((slot) => slot >= slotCount).map(buildItem));
  return office;
}

/**
 * @param {LocationIndex} locations
 * @param {number} cursor
 * @param {number} time
 * @param {{getGroups: (location: string, slot?: number) => Group[], requestedHouses: Set<number>}} groupsByLocation
 */
function buildHouses(locations, cursor, time, { getGroups, requestedHouses }) {
  const { houseCount, firstHouse, isSample } = locations.run.overview;
  const { houseTracks } = locations.resources;
  /** @param {number} house */
  const listActiveVisits = (house) =>
    (houseTracks.get(house) ?? [])
      .map((track) => track.visits[findVisitIndex(track, cursor)])
      .filter((visit) => visit && isActive(visit, cursor, time))
      .sort((a, b) => b.enter - a.enter);
  /** @returns {HouseSnapshot} */
  const buildItem = (/** @type {number} */ house) => {
    const visits = listActiveVisits(house);
    const [latestVisit] = visits;
    /** @type {HouseStatus} */
    let status = !latestVisit ? "free" : latestVisit.leave > cursor ? "robbery" : "quarantine";
    const hasNoKnownVisit = isSample && !houseTracks.get(house)?.some((track) => findVisitIndex(track, cursor) >= 0);
    if (hasNoKnownVisit || latestVisit?.workers.every((rank) => locations.run.getTruncationEvent(rank) < cursor))
      status = "unknown";
    // A sample may omit the leave event between two entries, so an overlap there is not a violation.
    if (visits.length > 1 && !isSample) status = "clash";
    return {
      house,
      status,
      number: latestVisit?.ordinal ?? null,
      occupants: getGroups("house", house),
      waitingGroups: getGroups("awaitingHouse", house),
    };
  };
  const usedHouses =
    houseCount <= DISPLAY_LIMITS.houses ? [] : [...new Set([...houseTracks.keys(), ...requestedHouses])];
  const occupied = usedHouses.filter(
    (house) => house >= 0 && (requestedHouses.has(house) || listActiveVisits(house).length > 0),
  );
  const occupiedIndexes = occupied.map((house) => house - firstHouse);
  return selectVisible(houseCount, DISPLAY_LIMITS.houses, occupiedIndexes, (index) => buildItem(firstHouse + index));
}

/**
 * Whether a visit that has begun is still open or in cooldown at `cursor` and `time`.
 * @param {Visit} visit
 * @param {number} cursor
 * @param {number} time
 */
const isActive = ({ leave, reopen, cooldownEnd }, cursor, time) =>
  leave > cursor || (cooldownEnd === null ? reopen > cursor : cooldownEnd > time);

/**
 * @param {LocationIndex} locations
 * @param {number} cursor
 * @param {number} time
 */
function buildInstances({ resources, run }, cursor, time) {
  const instances = resources.namedInstances;
  const visitsByInstance = Map.groupBy(
    resources.listActiveVisits(cursor).filter((visit) => isActive(visit, cursor, time)),
    (visit) => visit.instance,
  );
  const sumUnits = (/** @type {Visit[]} */ visits) => visits.reduce((units, visit) => units + visit.units, 0);
  /** @returns {InstanceSnapshot} */
  const buildItem = (/** @type {number} */ index) => {
    const { label, capacity } = instances[index];
    const activeVisits = visitsByInstance.get(instances[index]) ?? [];
    // An entry within the clock's tolerance takes over the track of a visit that is still in cooldown.
    const lastVisitByTrack = new Map(activeVisits.map((visit) => [visit.track, visit]));
    const visits = activeVisits.filter((visit) => visit.leave > cursor || lastVisitByTrack.get(visit.track) === visit);
    const occupants = visits.filter(({ leave }) => leave > cursor);
    const isViolated = sumUnits(visits) > capacity || visits.some((visit) => visit.class !== visits[0].class);
    return {
      label,
      capacity,
      occupants: occupants.map((visit) => ({ rank: visit.visitors[0], units: visit.units, class: visit.class })),
      cooldownUnits: sumUnits(visits) - sumUnits(occupants),
      isViolated: isViolated && !run.overview.isSample,
    };
  };
  const occupied = [...instances.keys()].filter((index) => visitsByInstance.has(instances[index]));
  return selectVisible(instances.length, DISPLAY_LIMITS.instances, occupied, buildItem);
}

/**
 * Collects the deferred requests of all ranks.
 * @param {LocationIndex} locations
 * @param {number} cursor
 */
function buildDeferrals({ run }, cursor) {
  /** @type {Deferral[]} */
  const entries = [];
  for (const rank of run.eventsByRank.keys()) {
    for (const { label, items } of run.knowledge?.getLists(rank, cursor, ["defers"]) ?? []) {
      if (items.length > 0) entries.push({ rank, label, items: items.map(({ text }) => text) });
    }
  }
  return {
    visible: entries.slice(0, DISPLAY_LIMITS.deferrals),
    hiddenCount: Math.max(0, entries.length - DISPLAY_LIMITS.deferrals),
  };
}
