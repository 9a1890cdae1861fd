//! Latency against load, as an SVG image. Latency has a logarithmic scale.

use std::fmt;

const WIDTH: f64 = 760.0;
const HEIGHT: f64 = 420.0;
const LEFT: f64 = 70.0;
const RIGHT: f64 = WIDTH - 150.0;
const TOP: f64 = 50.0;
const BOTTOM: f64 = HEIGHT - 55.0;
/// People with any common colour blindness tell these apart.
const COLOURS: [&str; 2] = ["#0072b2", "#d55e00"];

/// All its texts are the tool's own, so nothing is escaped.
pub(crate) struct Plot {
    pub(crate) title: &'static str,
    pub(crate) systems: [Curves; 2],
}

/// One system's latencies in milliseconds, each with its rate in posts a second.
pub(crate) struct Curves {
    pub(crate) name: &'static str,
    pub(crate) p50: Vec<(f64, f64)>,
    pub(crate) p99: Vec<(f64, f64)>,
}

impl fmt::Display for Plot {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let points = || self.systems.iter().flat_map(|system| system.p50.iter().chain(&system.p99));
        let powers = || points().map(|(_, latency)| latency.max(1e-3).log10());
        let (lowest, highest) = (powers().fold(0.0, f64::min).floor(), powers().fold(1.0, f64::max).ceil());
        let fastest = points().map(|(rate, _)| *rate).fold(10.0, f64::max);
        let magnitude = 10_f64.powf((fastest / 8.0).log10().floor());
        let step =
            [1.0, 2.0, 5.0].into_iter().find(|size| size * magnitude * 8.0 >= fastest).unwrap_or(10.0) * magnitude;
        let steps = (fastest / step).ceil();
        let x = |rate: f64| LEFT + (RIGHT - LEFT) * rate / (steps * step);
        let y = |latency: f64| BOTTOM - (BOTTOM - TOP) * (latency.max(1e-3).log10() - lowest) / (highest - lowest);

        write!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" "#)?;
        writeln!(out, r#"viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13" role="img">"#)?;
        writeln!(out, r#"<title>{}</title><rect width="100%" height="100%" fill="white"/>"#, self.title)?;
        label(out, (LEFT, 28.0), r#"font-size="16""#, self.title)?;
        for latency in (lowest as i32..=highest as i32).map(|power| 10_f64.powi(power)) {
            line(out, r##"stroke="#ddd""##, &[(LEFT, y(latency)), (RIGHT, y(latency))])?;
            label(out, (LEFT - 8.0, y(latency) + 4.0), r#"text-anchor="end""#, format!("{} ms", latency as f32))?;
        }
        for rate in (0..=steps as u32).map(|count| f64::from(count) * step) {
            line(out, r##"stroke="#ddd""##, &[(x(rate), TOP), (x(rate), BOTTOM)])?;
            label(out, (x(rate), BOTTOM + 18.0), r#"text-anchor="middle""#, rate)?;
        }
        label(out, ((LEFT + RIGHT) / 2.0, HEIGHT - 14.0), r#"text-anchor="middle""#, "Posts a second")?;

        let mut legend = TOP + 8.0;
        for (Curves { name, p50, p99 }, colour) in self.systems.iter().zip(COLOURS) {
            for (quantile, curve, dashes) in [("p99", p99, "none"), ("p50", p50, "6 4")] {
                let stroke = format!(r#"stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}""#);
                let places: Vec<_> = curve.iter().map(|(rate, latency)| (x(*rate), y(*latency))).collect();
                line(out, &stroke, &places)?;
                for (x, y) in places {
                    writeln!(out, r#"<circle cx="{x:.1}" cy="{y:.1}" r="3" fill="{colour}"/>"#)?;
                }
                line(out, &stroke, &[(RIGHT + 14.0, legend), (RIGHT + 40.0, legend)])?;
                label(out, (RIGHT + 46.0, legend + 4.0), "", format!("{name} {quantile}"))?;
                legend += 22.0;
            }
        }
        writeln!(out, "</svg>")
    }
}

fn line(out: &mut fmt::Formatter, attributes: &str, places: &[(f64, f64)]) -> fmt::Result {
    let places: Vec<_> = places.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
    writeln!(out, r#"<polyline points="{}" fill="none" {attributes}/>"#, places.join(" "))
}

fn label(out: &mut fmt::Formatter, (x, y): (f64, f64), attributes: &str, text: impl fmt::Display) -> fmt::Result {
    writeln!(out, r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{text}</text>"#)
}
