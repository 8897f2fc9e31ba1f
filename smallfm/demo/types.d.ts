// The "Your own" tab's state, and the JSON that the page's routes send. Points are in model coordinates.

type Point = number[];
interface Stroke { pen: string; points: Point[] }
interface TableSource { id: string; name: string; options: Record<string, unknown>; x?: string; y?: string; label?: string }

interface RewardSpec {
  // Null until the visitor edits them. Until then, the source's default bumps apply.
  bumps: Point[] | null;
  // The source's default bumps when `bumps` was first set.
  defaultBumps?: Point[];
  // Each is the winner's x and y, then the loser's.
  choices: number[][];
}

// Stored in localStorage, with the types above. A change of any of their fields needs a step in `migrateWork`.
interface Work {
  kind: string;
  word: string;
  strokes: Stroke[];
  table: TableSource | null;
  label: string | null;
  rewards: Record<string, RewardSpec>;
}

interface Sketch { name: string | null; points: Point[] }

interface TableOption {
  key: string;
  title: string;
  choices: [value: unknown, caption: string][];
  selectedIndex: number | null;
  changesColumns: boolean;
}

interface TableLists { options: TableOption[]; columns: string[]; numeric: string[]; chosen: string[] }

// From `describe_source` in sketches.py.
interface SourceDescription {
  error?: string;
  lists?: TableLists | null;
  pointsHash?: string | null;
  sketches?: Sketch[];
  // For each sketch, the index pairs of the points to compare.
  questions?: number[][][];
  bumps?: Point[];
  notes?: string[];
}

interface SketchConfig {
  viewHalfWidth: number;
  penColours: Record<string, string>;
  maxUploadBytes: number;
  maxBumps: number;
  maxChoices: number;
  maxStrokes: number;
  maxStrokePoints: number;
}

interface FrameBundle {
  snippets?: { shell: string; loading: string; python: string };
  training?: { file: string; commands: string };
}
