// Reconstructs each thief's knowledge: the labelled lists that the protocol implementation reports.

/**
 * @typedef {"plain" | "queue" | "awaits" | "defers" | "holds" | "points"} Meaning
 * @typedef {{text: string, thief: number, house: number, stamp: number}} Item −1 means none.
 * @typedef {object} KnowledgeDeltas Mirrors the `knowledge` object of page_data.rs.
 * @property {{label: string, meaning: Meaning}[]} fields
 * @property {Item[]} items
 * @property {number[]} changes
 * @property {number[]} turnStartFlags Per event, 1 if it begins a transition, otherwise 0.
 * @typedef {{starts: number[], ends: number[], requesters: number[][]}} Deferrals Event intervals, each with the ranks
 *   whose requests a thief defers during it.
 */

const CHANGE_HEADER_LENGTH = 6;
/** One more than a lane label lists, so that the label can detect truncation. */
const MAX_REQUESTER_COUNT = 5;

export class Knowledge {
  /** @type {{offset: number, removedItems: number[]}[]} The applied changes, each with the items that it removed. */
  #undoStack = [];
  /** The offset of the next change in `changes`. */
  #nextOffset = 0;
  /** The event count at the last applied change. */
  #eventCount = 0;

  /**
   * @param {KnowledgeDeltas} deltas
   * @param {number} thiefCount
   */
  constructor({ fields, items, changes, turnStartFlags }, thiefCount) {
    this.turnStartFlags = turnStartFlags;
    this.fields = fields;
    this.items = items;
    this.changes = changes;
    /** @type {number[][][]} Item indexes, indexed by rank and field. */
    this.lists = Array.from({ length: thiefCount }, () => fields.map(() => []));
    /** Indexed by rank. */
    this.deferrals = this.#findDeferrals();
  }

  /**
   * Returns the lists of `rank` after the transition that contains `cursor`, or after its last earlier transition.
   * @param {number} rank
   * @param {number} cursor
   * @param {Meaning[]} [meanings] Restricts the result to lists with these meanings.
   * @returns {{label: string, meaning: Meaning, items: Item[]}[]}
   */
  getLists(rank, cursor, meanings) {
    this.#seek(cursor);
    return this.fields.flatMap((field, index) => {
      if (meanings && !meanings.includes(field.meaning)) return [];
      return { ...field, items: this.lists[rank][index].map((item) => this.items[item]) };
    });
  }

  /**
   * Returns the stamp of the latest request of `rank` in its own queue, or −1.
   * @param {number} rank
   * @param {number} cursor
   */
  getOwnStamp(rank, cursor) {
    this.#seek(cursor);
    const queue = this.lists[rank][this.fields.findIndex(({ meaning }) => meaning === "queue")] ?? [];
    return this.items[queue.findLast((item) => this.items[item].thief === rank) ?? -1]?.stamp ?? -1;
  }

  /** @param {number} cursor */
  #seek(cursor) {
    while (this.#eventCount > cursor + 1) this.#revertChange();
    while (this.#eventCount + this.changes[this.#nextOffset] <= cursor + 1) this.#applyChange();
  }

  /** Computes the deferral intervals in one pass over the changes to the "defers" lists. */
  #findDeferrals() {
    const { changes, fields, items } = this;
    /** @type {Deferrals[]} */
    const deferrals = this.lists.map(() => ({ starts: [], ends: [], requesters: [] }));
    /** @type {number[][][]} */
    const lists = this.lists.map(() => fields.map(() => []));
    for (
      let offset = 0, eventCount = 0;
      offset < changes.length;
      offset += CHANGE_HEADER_LENGTH + changes[offset + 5]
    ) {
      eventCount += changes[offset];
      if (fields[changes[offset + 2]].meaning !== "defers") continue;
      const itemsOffset = offset + CHANGE_HEADER_LENGTH;
      const [, rank, field, index, removedCount, insertedCount] = changes.slice(offset, itemsOffset);
      lists[rank][field].splice(index, removedCount, ...changes.slice(itemsOffset, itemsOffset + insertedCount));
      const { starts, ends, requesters } = deferrals[rank];
      if (ends.at(-1) === Infinity) ends[ends.length - 1] = eventCount - 1;
      const deferredRanks = lists[rank]
        .flatMap((list) => list.slice(0, MAX_REQUESTER_COUNT))
        .map((item) => items[item].thief);
      if (deferredRanks.length === 0) continue;
      starts.push(eventCount - 1);
      ends.push(Infinity);
      requesters.push(deferredRanks);
    }
    return deferrals;
  }

  #applyChange() {
    const offset = this.#nextOffset;
    const itemsOffset = offset + CHANGE_HEADER_LENGTH;
    const [eventDelta, rank, field, index, removedCount, insertedCount] = this.changes.slice(offset, itemsOffset);
    const removedItems = this.lists[rank][field].splice(
      index,
      removedCount,
      ...this.changes.slice(itemsOffset, itemsOffset + insertedCount),
    );
    this.#undoStack.push({ offset, removedItems });
    this.#nextOffset = itemsOffset + insertedCount;
    this.#eventCount += eventDelta;
  }

  #revertChange() {
    const { offset, removedItems } = this.#undoStack.pop() ?? { offset: 0, removedItems: [] };
    const [eventDelta, rank, field, index, , insertedCount] = this.changes.slice(offset, offset + CHANGE_HEADER_LENGTH);
    this.lists[rank][field].splice(index, insertedCount, ...removedItems);
    this.#nextOffset = offset;
    this.#eventCount -= eventDelta;
  }
}
