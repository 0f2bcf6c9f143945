// Saves a game as a script or as a replay page. Neither needs the server.

/** The page before any script has changed it. */
const initialPage = document.documentElement.cloneNode(true);

/**
 * @param {string} fileName
 * @param {Blob} content
 */
function downloadFile(fileName, content) {
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: fileName }).click();
}

/** @param {import("./move_panel.js").MovePanelData} moveData */
export function saveScript({ script }) {
  downloadFile("moves.txt", new Blob([script], { type: "text/plain" }));
}

/**
 * @param {import("./run.js").PageData} data
 * @param {import("./move_panel.js").MovePanelData} moveData
 */
export async function savePage(data, { appliedMoveCount, isTerminal }) {
  const json = JSON.stringify({ ...data, savedGame: { moveCount: appliedMoveCount, isOver: isTerminal } });
  const gzipStream = new Blob([json]).stream().pipeThrough(new CompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(gzipStream).arrayBuffer());
  const page = /** @type {HTMLElement} */ (initialPage.cloneNode(true));
  page.querySelector("body")?.setAttribute("data-mode", "replay");
  page.querySelector("#run")?.replaceChildren(btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")));
  downloadFile("game.html", new Blob([`<!doctype html>\n${page.outerHTML}`], { type: "text/html" }));
}
