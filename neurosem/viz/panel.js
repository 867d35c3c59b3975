// The panel on pycortex's viewer: a list of maps, a box for words, and a site's preferred words.
// Users' text only ever goes into textContent.
"use strict";

async function addPanel() {
  const groups = await (await fetch("neurosem.json")).json();
  const add = (parent, tag, properties = {}) =>
    parent.appendChild(Object.assign(document.createElement(tag), properties));

  add(document.head, "style", { textContent: `
    #dataopts { display: none !important }
    #panel { position: fixed; top: 10px; left: 10px; width: 270px; z-index: 2000; text-align: left; padding: 10px;
             background: #181818e0; color: #eee; border-radius: 6px; font: 14px/1.4 sans-serif }
    #panel select, #panel input { width: 100%; box-sizing: border-box; margin-bottom: 6px;
                                  font: inherit }
    #panel button { margin: 0 4px 6px 0; font: inherit }
    #panel i { display: inline-block; width: 11px; height: 11px; margin-right: 6px }` });
  const panel = add(document.body, "div", { id: "panel" });
  const list = add(panel, "select", { id: "maps", ariaLabel: "Map" });
  for (const [shape, mix] of [["Folded", 0], ["Inflated", 0.5], ["Flat", 1]]) {
    add(panel, "button", { textContent: shape, onclick: () => unfold(mix) });
  }
  const box = add(panel, "input", { id: "word", placeholder: "Type a word, or click a site" });
  const suggestions = add(panel, "datalist", { id: "vocabulary" });
  box.setAttribute("list", suggestions.id);
  const key = add(panel, "div", { id: "key" });
  const answer = add(panel, "div", { id: "answer" });

  const entries = [];
  for (const group of groups) {
    const section = add(list, "optgroup", { label: group.title });
    for (const map of group.maps) {
      add(section, "option", { textContent: map.title, value: entries.push({ group, map }) - 1 });
    }
  }
  const current = () => entries[list.value];

  function unfold(mix) {
    viewer.setMix(mix);
    if (mix === 1) viewer.fitFlatView();
    else viewer.controls.setRadius(300);
    viewer.schedule();
  }

  const loaded = {};
  function wordsOf(group) {
    const get = (ending) => fetch(`${group.words}.${ending}`);
    return (loaded[group.words] ??= (async () => {
      const about = await (await get("json")).json();
      const vectors = new Float32Array(await (await get("vectors")).arrayBuffer());
      const weights = new Int16Array(await (await get("weights")).arrayBuffer());
      const dims = vectors.length / about.words.length;
      const response = (word, row) => {
        let sum = 0;
        for (let d = 0; d < dims; d++) sum += vectors[word * dims + d] * weights[row * dims + d];
        return sum * about.unit;
      };
      return { ...about, response };
    })());
  }

  async function showMap() {
    const { group, map } = current();
    await viewer.dataviews[map.name].loaded;
    viewer.setData(map.name);
    key.textContent = map.label;
    for (const [name, colour] of map.key) {
      const line = add(key, "div");
      add(line, "i").style.background = colour;
      line.append(name);
    }
    box.hidden = !group.words;
    box.value = answer.textContent = "";
  }

  // A map in the NumPy format that pycortex loads.
  function npy(values) {
    const header = `{'descr': '<f4', 'fortran_order': False, 'shape': (1, ${values.length}), }`;
    const start = new Uint8Array([0x93, ...new TextEncoder().encode("NUMPY"), 1, 0, 118, 0]);
    return new Blob([start, header.padEnd(118), values]);
  }

  let typed = 0;
  async function showWord() {
    const { group } = current(), text = box.value.trim();
    if (!text) return showMap();
    const { words, rows, left, response } = await wordsOf(group);
    const word = words.findIndex((each) => each.toLowerCase() === text.toLowerCase());
    answer.textContent = word < 0 ? `“${text}” is not a word of the stories.` : "";
    if (word < 0) return;
    const values = Float32Array.from(rows, (row) => (row < 0 ? NaN : response(word, row)));
    const max = values.reduce((most, value) => Math.max(most, Math.abs(value) || 0), 1e-9);
    const name = `word${typed++}`;
    // A data URL, since pycortex's ranged requests fail on a blob's.
    const url = await new Promise((resolve) => {
      const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result) });
      reader.readAsDataURL(npy(values));
    });
    const [view] = dataset.fromJSON({
      data: { [name]: { name, subject: group.subject, split: left, frames: 1, raw: false, min: -max, max } },
      images: { [name]: [url] },
      views: [{ name, data: [name], cmap: ["RdBu_r"], vmin: [-max], vmax: [max], attrs: {}, desc: "" }],
    });
    await view.loaded; // shown any sooner, it would get the last map's numbers
    viewer.addData(view);
    key.textContent = `Predicted response to “${words[word]}”, not tested`;
  }

  async function showSite(picked) {
    const { group } = current();
    if (!group.words || !picked || picked === -1) return;
    const { words, rows, left, sites, regions, response } = await wordsOf(group);
    const half = subjects[group.subject].hemis[picked.hemi];
    const vertex = half.reverseIndexMap[half.indexMap[picked.vertex]];
    const row = rows[vertex + (picked.hemi === "left" ? 0 : left)];
    if (row < 0) return void (answer.textContent = "The model does not predict this site.");
    const ranked = words.map((word, i) => [response(i, row), word]).filter(([value]) => value > 0);
    const best = ranked.sort((a, b) => b[0] - a[0]).slice(0, 10).map(([, word]) => word);
    const region = regions[row] ? ` (${regions[row]})` : "";
    answer.textContent = `Site ${sites[row]}${region} prefers: ${best.join(", ") || "no word"}`;
  }

  // pycortex keeps what was picked last, and announces it to no one.
  Object.defineProperty(viewer, "_lastPickCoords", { set: showSite, get: () => undefined });
  list.onchange = showMap;
  box.onchange = showWord;
  box.onfocus = async () => {
    const { words } = await wordsOf(current().group);
    suggestions.replaceChildren(...words.map((word) => new Option(word)));
  };
  for (const kind of ["keydown", "keypress", "keyup"]) {
    panel.addEventListener(kind, (event) => event.stopPropagation()); // pycortex's shortcuts
  }
  viewer.renderer.setClearColor(0x4a4f57, 1);
  viewer.loaded.done(() => showMap());
}

$(() => addPanel());
