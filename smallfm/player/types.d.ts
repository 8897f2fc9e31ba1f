// The JSON that Python sends. `scenes/layers.py` and `scenes/arrangement.py` document the fields.

interface NDArray { shape: number[]; data: Float32Array }

type Layer =
  | { kind: "Heatmap"; values: NDArray }
  | { kind: "ImageGrid"; values: NDArray; boxes: number[][]; enlarged_boxes: number[][] }
  | { kind: "Dots"; values: NDArray; colour: ColourRole; diameter: number }
  | { kind: "Discs"; values: NDArray; colour: ColourRole; radii: NDArray; opacity: number }
  | { kind: "SelectedPath"; values: NDArray; colour: ColourRole; width: number }
  | { kind: "Trails"; values: NDArray; colour: ColourRole; width: number; opacity: number; count: number }
  | { kind: "Arrows"; values: NDArray; colour: ColourRole; width: number; tails: NDArray; min_length: number; opacity: number[] };

interface TextItem { strings: string[]; x: number; y: number; size: number; colour: ColourRole; align: number }
interface Arrangement { size: [number, number]; panel_size: number; panel_origins: [number, number][]; texts: TextItem[] }

// One scene at one slider value. `bundles.py` builds it, and `captions.py` adds the optional fields.
interface FrameBundle {
  error?: string;
  panels: Layer[][];
  arrangements: Arrangement[];
  knots: number[];
  interpolates: boolean;
  easing: number;
  selected_index: number | null;
  seconds: number;
  hold: number;
  lam: string;
  description: string;
  caption?: string;
  table?: string[][];
  metrics?: Record<"reward" | "on_class", number | null> | null;
  inactive_fields?: string[];
}

type ColourRole = "page" | "panel" | "peak" | "ink" | "data" | "particle" | "flow" | "wind";
type Theme = Record<ColourRole, string> & { shades: number[][] };
type View = Record<string, unknown>;

interface PlayerSettings {
  themes: Record<string, Theme>;
  minFontSize: number;
  followsHostTheme: boolean;
  views: Record<string, Record<string, string>>;
  blobs: Record<string, string>;
}

// Yields [name, blob] for each blob, and [sliderValue, rootName] after the last blob of each bundle.
type BundleSource = (view: View, sliderValues: string[], signal: AbortSignal) => AsyncIterable<string[]>;
