// Locates each token, lock and coordinator role: at its holder, in flight, or lost.

import { EventType, findLastIndexAtMost, findPartitionPoint } from "./run.js";

/**
 * @typedef {object} Transfer A message that carries a token.
 * @property {number} send
 * @property {number} start The first event of the sender's turn. Its knowledge lacks the token from then on.
 * @property {number} end The receive or the loss, or Infinity.
 * @property {number} from
 * @property {number} to
 * @property {boolean} isLost
 *
 * @typedef {object} Token
 * @property {string} name
 * @property {string} label The name, with the details that its holder reports.
 * @property {number[]} holders
 * @property {Transfer | null} transfer The message that has it now. `isLost` is true only after the loss.
 */

const { compare: compareNames } = new Intl.Collator("en", { numeric: true });

export class TokenIndex {
  /** @type {Map<string, Transfer[]>} Sorted by `send`. */
  #transfersByName = new Map();
  #cache = { cursor: -2, tokens: /** @type {Token[]} */ ([]) };

  /** @param {import("./run.js").Run} run */
  constructor(run) {
    this.run = run;
    if (!run.descriptors.some(({ token }) => token)) return;
    const lossEvents = new Map(run.undelivered.map(({ send, lossEvent }) => [send, lossEvent]));
    for (let send = 0; send < run.eventCount; send++) {
      const { token } = run.getDescriptor(send);
      if (!token || run.type[send] !== EventType.send) continue;
      const lossEvent = lossEvents.get(send) ?? Infinity;
      const [end = lossEvent] = run.listReceives(send);
      const transfers = this.#transfersByName.get(token) ?? [];
      const [from, to] = [run.rank[send], run.subject[send]];
      transfers.push({ send, start: this.#findTurnStart(send), end, from, to, isLost: lossEvent < Infinity });
      this.#transfersByName.set(token, transfers);
    }
  }

  /** Lists the tokens after the event `cursor`, sorted by name. @param {number} cursor */
  listTokens(cursor) {
    if (this.#cache.cursor !== cursor) this.#cache = { cursor, tokens: this.#locateTokens(cursor) };
    return this.#cache.tokens;
  }

  /** @param {number} cursor */
  #locateTokens(cursor) {
    /** @type {Map<string, Token>} */
    const tokens = new Map();
    for (const [name, transfers] of this.#transfersByName) {
      const transfer = transfers[findPartitionPoint(transfers.length, (index) => transfers[index].start <= cursor) - 1];
      if (!transfer || (transfer.end <= cursor && !transfer.isLost)) continue;
      tokens.set(name, { name, label: name, holders: [], transfer: { ...transfer, isLost: transfer.end <= cursor } });
    }
    for (const rank of this.run.eventsByRank.keys()) {
      for (const { text } of this.run.knowledge?.getLists(rank, cursor, ["holds"]).flatMap(({ items }) => items) ??
        []) {
        const [name] = text.split(",");
        const token = tokens.get(name) ?? { name, label: text, holders: [], transfer: null };
        token.holders.push(rank);
        tokens.set(name, token);
      }
    }
    return [...tokens.values()].sort((a, b) => compareNames(a.name, b.name));
  }

  /** @param {number} event */
  #findTurnStart(event) {
    const { eventsByRank, rank, knowledge, firstEvent } = this.run;
    const rankEvents = eventsByRank[rank[event]];
    let index = findLastIndexAtMost(rankEvents, event);
    while (index > 0 && rankEvents[index] >= firstEvent && !knowledge?.turnStartFlags[rankEvents[index]]) index--;
    return rankEvents[index];
  }
}
