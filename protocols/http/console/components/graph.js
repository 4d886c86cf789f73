// Lays a directed graph out in columns, left to right, in Sugiyama's way.

const SWEEPS = ["before", "after", "before", "after", "before"];

/**
 * Gives each of `places` a spot: its `column`, and the `y` of its middle. Each of `links` gets the
 * `spots` that it passes, from the left, and is `reversed` if it closes a cycle and so leads left.
 * `heights` has the room that a `place` takes, and a `lane` in which links pass a column.
 */
export function layOut(places, links, heights) {
  const spots = places.map(({ step }) => newSpot(heights.place, { step }));
  const ways = links.map(({ source, target, kind }) => ({
    spots: [spots[source], spots[target]],
    kind,
  }));
  const between = ways.filter(({ spots: [from, to] }) => from !== to);
  assignColumns(breakCycles(spots, between), between);
  const all = [...spots, ...addLanes(between, heights.lane)];
  arrange(all);
  return { spots, ways, height: Math.max(...all.map((it) => it.y + it.height / 2)) };
}

const newSpot = (height, more) => ({ height, column: 0, y: 0, before: [], after: [], ...more });

/** Turns round the links that close a cycle. Returns the spots, each before all that it leads to. */
function breakCycles(spots, ways) {
  const leaving = Map.groupBy(ways, (way) => way.spots[0]);
  const [entered, finished] = [new Set(), new Set()];
  function visit(spot) {
    entered.add(spot);
    for (const way of leaving.get(spot) ?? []) {
      const next = way.spots[1];
      if (!entered.has(next)) visit(next);
      else if (!finished.has(next)) Object.assign(way, { reversed: true, spots: [next, spot] });
    }
    finished.add(spot);
  }
  for (const spot of spots.toSorted((a, b) => a.step - b.step)) if (!entered.has(spot)) visit(spot);
  return [...finished].reverse();
}

/** Each stands just right of what leads to it. What is upstream then moves as far right as it can. */
function assignColumns(ordered, ways) {
  const leaving = Map.groupBy(ways, (way) => way.spots[0]);
  const onward = (spot) => (leaving.get(spot) ?? []).map((way) => way.spots[1]);
  for (const spot of ordered) {
    for (const next of onward(spot)) next.column = Math.max(next.column, spot.column + 1);
  }
  for (const spot of ordered.toReversed()) {
    const columns = onward(spot).map((next) => next.column);
    if (spot.step < 0 && columns.length) spot.column = Math.min(...columns) - 1;
  }
}

/** Gives a link a lane in each column that it skips. Like links to one place share theirs. */
function addLanes(ways, height) {
  const lanes = [];
  for (const toOne of Map.groupBy(ways, (way) => way.spots[1]).values()) {
    const shared = {};
    for (const way of toOne) {
      const [from, to] = way.spots;
      for (let column = to.column - 1; column > from.column; column--) {
        const key = `${column} ${way.kind} ${way.reversed}`;
        if (!shared[key]) lanes.push((shared[key] = newSpot(height, { column })));
        way.spots.splice(1, 0, shared[key]);
      }
      way.spots.slice(1).forEach((spot, at) => {
        spot.before.push(way.spots[at]);
        way.spots[at].after.push(spot);
      });
    }
  }
  return lanes;
}

/** Brings each spot level with its neighbours as far as there is room, so that few links cross. */
function arrange(spots) {
  const columns = Object.values(Object.groupBy(spots, (spot) => spot.column));
  for (const side of SWEEPS) {
    for (const column of side === "before" ? columns : columns.toReversed()) {
      for (const spot of column) if (spot[side].length) spot.y = middleOf(spot[side]);
      column.sort((a, b) => a.y - b.y);
      const wanted = middleOf(column);
      column.reduce((floor, spot) => {
        spot.y = Math.max(spot.y, floor + spot.height / 2);
        return spot.y + spot.height / 2;
      }, -Infinity);
      shift(column, wanted - middleOf(column));
    }
  }
  shift(spots, -Math.min(...spots.map((spot) => spot.y - spot.height / 2)));
}

const middleOf = (spots) => spots.reduce((sum, spot) => sum + spot.y, 0) / spots.length;

function shift(spots, by) {
  for (const spot of spots) spot.y += by;
}
