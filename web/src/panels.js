// Creates the panels that all modes share.

import { addCaption } from "./caption.js";
import { addControls } from "./controls.js";
import { Diagram } from "./diagram.js";
import { addGotoDialog } from "./goto_dialog.js";
import { GuildPanel } from "./guild_panel.js";
import { addLegend } from "./legend.js";
import { Player } from "./player.js";
import { Ring } from "./ring.js";
import { ThiefPanel } from "./thief_panel.js";

/**
 * @param {import("./run.js").Run} run
 * @param {import("./controls.js").Command[]} commands Mode-specific commands, which override default commands with the
 *   same key.
 */
export function createPanels(run, commands = []) {
  document.body.classList.remove("empty");
  const player = new Player(run);
  addLegend(player);
  new GuildPanel(player);
  new Ring(player);
  new ThiefPanel(player);
  addCaption(player);
  addGotoDialog(player);
  addControls(player, new Diagram(player), commands);
  return player;
}
