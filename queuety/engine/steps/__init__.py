"""One frame for each kind of step."""

from queuety.definitions import steps as model
from queuety.engine.frame import Frame
from queuety.engine.steps.blocks import RepeatFrame, StepsFrame, SwitchFrame
from queuety.engine.steps.call import CallFrame
from queuety.engine.steps.child import ChildFrame
from queuety.engine.steps.for_each import ForEachFrame
from queuety.engine.steps.instant import AppendFrame, FailFrame, SetFrame, StopFrame, UnsetFrame
from queuety.engine.steps.parallel import ParallelFrame
from queuety.engine.steps.runs import SendFrame, StartFrame, WaitForRunsFrame
from queuety.engine.steps.waits import DelayFrame, WaitForFrame

FRAMES: dict[type[model.Step], type[Frame]] = {
    model.Call: CallFrame,
    model.Set: SetFrame,
    model.Append: AppendFrame,
    model.Unset: UnsetFrame,
    model.Steps: StepsFrame,
    model.Switch: SwitchFrame,
    model.Parallel: ParallelFrame,
    model.ForEach: ForEachFrame,
    model.Repeat: RepeatFrame,
    model.Delay: DelayFrame,
    model.WaitFor: WaitForFrame,
    model.Child: ChildFrame,
    model.Start: StartFrame,
    model.WaitForRuns: WaitForRunsFrame,
    model.Send: SendFrame,
    model.Stop: StopFrame,
    model.Fail: FailFrame,
}
