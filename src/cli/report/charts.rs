//! The page's charts over time, as SVG that needs no script.

use anyhow::Result;
use charts_rs::{BarChart, Color};
use maud::{Markup, PreEscaped, html};
use serde_json::{Value, json};

/// Each can be told from its neighbours on a light and on a dark ground. The last is for the rest.
pub const COLORS: [&str; 7] = ["#3d7fe0", "#ee8a32", "#25a58a", "#a671dc", "#e0587a", "#c9b029", "#8a94a3"];
/// Text in a picture shrinks with it, so each chart is drawn in several sizes, and the style sheet shows one.
const SIZES: [(&str, u32, u32); 3] = [("narrow", 330, 220), ("medium", 560, 240), ("wide", 1080, 280)];
/// The library leaves a fixed gap between bars. Drawn larger and shrunk by the browser, many bars still have a width.
const SCALE: u32 = 5;
const FAINT: &str = "#80889440";
const PADDING: &str = "\u{A0}\u{A0}\u{A0}";
/// Roughly. Where there are few periods, blank ones at both ends take the rest.
const MAX_BAR_WIDTH: u32 = 105;
const STEPS: u32 = 4;

pub struct Series {
    pub name: String,
    pub color: &'static str,
    /// One for each period.
    pub values: Vec<Option<f64>>,
}

struct Axis {
    /// `{c}` stands for the value.
    unit: &'static str,
    bottom: f64,
    top: f64,
}

pub fn stacked_dollars(about: &str, periods: &[String], series: &[Series]) -> Result<Markup> {
    let sum = |period: usize| series.iter().filter_map(|series| series.values[period]).sum::<f64>();
    let top = round_top((0..periods.len()).map(sum).fold(0.0, f64::max));
    draw(about, periods, series, json!({ "stack": "all" }), Axis { unit: "${c}", bottom: 0.0, top })
}

pub fn percent_line(about: &str, periods: &[String], series: Series) -> Result<Markup> {
    let lowest = series.values.iter().flatten().copied().fold(100.0, f64::min);
    let bottom = [80.0, 60.0].into_iter().find(|bottom| *bottom <= lowest).unwrap_or(0.0);
    let style = json!({ "category": "line", "symbol": { "type": "circle", "radius": SCALE, "color": series.color } });
    draw(about, periods, &[series], style, Axis { unit: "{c}%", bottom, top: 100.0 })
}

/// The least top of an axis that has round steps, of a tenth or more as its labels have one decimal.
fn round_top(highest: f64) -> f64 {
    let step = (highest / f64::from(STEPS)).max(0.1);
    let unit = (10_f64.powf(step.log10().floor()) / 2.0).max(if step > 0.5 { 1.0 } else { 0.1 });
    (step / unit).ceil() * unit * f64::from(STEPS)
}

fn draw(about: &str, periods: &[String], series: &[Series], style: Value, axis: Axis) -> Result<Markup> {
    let styled = |series: &Series| {
        let mut styled = style.clone();
        (styled["name"], styled["data"]) = (json!(series.name), json!(series.values));
        styled
    };
    let options = json!({
        "margin": { "top": 10 * SCALE, "right": 4 * SCALE, "left": 4 * SCALE },
        "legend_show": false,
        "tooltip_show": true,
        "compact": true,
        "grid_stroke_color": FAINT,
        "grid_stroke_width": SCALE,
        // Labels are thinned until they just fit in the library's own font, and the reader's may be wider.
        "x_axis_data": periods.iter().map(|label| format!("{PADDING}{label}{PADDING}")).collect::<Value>(),
        "x_axis_font_size": 12 * SCALE,
        "x_axis_height": 28 * SCALE,
        "x_axis_name_gap": 8 * SCALE,
        "x_axis_stroke_color": FAINT,
        "x_axis_stroke_width": SCALE,
        "y_axis_configs": [{
            "axis_formatter": axis.unit,
            "axis_min": axis.bottom,
            "axis_max": axis.top,
            "axis_split_number": STEPS,
            "axis_font_size": 12 * SCALE,
            "axis_name_gap": 10 * SCALE,
            "axis_width": 46 * SCALE,
        }],
        "series_stroke_width": 2 * SCALE,
        "series_list": series.iter().map(styled).collect::<Value>(),
        "series_colors": series.iter().map(|series| series.color).collect::<Value>(),
        // The library rounds to a tenth.
        "series_label_formatter": format!("about {} ·{{b}}", axis.unit),
    });
    let mut chart = BarChart::from_json(&options.to_string())?;
    chart.background_color = Color::transparent();
    let sized = |width: u32, height: u32| {
        let mut chart = chart.clone();
        (chart.width, chart.height) = ((width * SCALE) as f32, (height * SCALE) as f32);
        let blanks = vec![String::new(); ((width / MAX_BAR_WIDTH) as usize).saturating_sub(periods.len()) / 2];
        chart.x_axis.data = [&blanks[..], &chart.x_axis.data, &blanks].concat();
        chart.series_list.iter_mut().for_each(|series| series.start_index = blanks.len());
        chart.svg().map(PreEscaped)
    };
    Ok(html! {
        .chart role="img" aria-label=(about) {
            @for (class, width, height) in SIZES { div class=(class) { (sized(width, height)?) } }
        }
    })
}
