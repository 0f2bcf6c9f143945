// Keeps each tile of a changing set in its cell of a grid.

export class CellAssignment {
  /** @type {(string | number | null)[]} The key of each cell's tile, or null for an empty cell. */
  #keys = [];

  /**
   * Returns the item of each cell. An item stays in its previous cell, and a new one takes the first empty cell.
   * @template T
   * @param {T[]} items
   * @param {(item: T) => string | number} getKey
   */
  assignCells(items, getKey) {
    const itemsByKey = new Map(items.map((item) => [getKey(item), item]));
    this.#keys = this.#keys.map((key) => (key !== null && itemsByKey.has(key) ? key : null));
    for (const key of itemsByKey.keys()) {
      if (this.#keys.includes(key)) continue;
      const emptyIndex = this.#keys.indexOf(null);
      this.#keys[emptyIndex >= 0 ? emptyIndex : this.#keys.length] = key;
    }
    return this.#keys.map((key) => (key === null ? undefined : itemsByKey.get(key)));
  }
}
