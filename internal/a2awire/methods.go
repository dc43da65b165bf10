package a2awire

import "github.com/a2aproject/a2a-go/v2/a2a"

// The methods, which have the same names in JSON-RPC and gRPC.
const (
	SendMessage          = "SendMessage"
	SendStreamingMessage = "SendStreamingMessage"
	GetTask              = "GetTask"
	ListTasks            = "ListTasks"
	CancelTask           = "CancelTask"
	SubscribeToTask      = "SubscribeToTask"
	CreatePush           = "CreateTaskPushNotificationConfig"
	GetPush              = "GetTaskPushNotificationConfig"
	ListPush             = "ListTaskPushNotificationConfigs"
	DeletePush           = "DeleteTaskPushNotificationConfig"
	GetCard              = "GetExtendedAgentCard"
)

// Streams reports whether a method is answered with a stream of events.
func Streams(method string) bool { return method == SendStreamingMessage || method == SubscribeToTask }

// SendRequest is the parameters of SendMessage and SendStreamingMessage, less the tenant.
type SendRequest struct {
	Message       Message       `json:"message"`
	Configuration Configuration `json:"configuration,omitempty"`
	Metadata      Object        `json:"metadata,omitempty"`
}

// Configuration says how a message is to be answered.
type Configuration struct {
	AcceptedOutputModes []string    `json:"acceptedOutputModes,omitempty"`
	HistoryLength       *int32      `json:"historyLength,omitzero"`
	ReturnImmediately   bool        `json:"returnImmediately,omitzero"`
	Push                *PushConfig `json:"taskPushNotificationConfig,omitzero"`
}

// PushConfig has an agent post a task's events to a URL.
type PushConfig struct {
	TaskID         string `json:"taskId,omitempty"`
	ID             string `json:"id,omitempty"`
	URL            string `json:"url,omitempty"`
	Token          string `json:"token,omitempty"`
	Authentication struct {
		Scheme      string `json:"scheme"`
		Credentials string `json:"credentials,omitempty"`
	} `json:"authentication,omitzero"`
}

// TaskRequest is the parameters of GetTask, CancelTask and SubscribeToTask.
type TaskRequest struct {
	ID            string `json:"id"`
	HistoryLength *int32 `json:"historyLength,omitzero"`
	Metadata      Object `json:"metadata,omitempty"`
}

// ListRequest is the parameters of ListTasks.
type ListRequest struct {
	ContextID        string `json:"contextId"`
	Status           string `json:"status"`
	After            string `json:"statusTimestampAfter"`
	PageSize         int    `json:"pageSize"`
	PageToken        string `json:"pageToken"`
	HistoryLength    *int32 `json:"historyLength"`
	IncludeArtifacts bool   `json:"includeArtifacts"`
}

// Wants reports whether the request asks for tasks in this state.
func (r *ListRequest) Wants(state a2a.TaskState) bool {
	return r.Status == "" || r.Status == a2a.TaskStateUnspecified.String() || r.Status == state.String()
}

// TaskList is the result of ListTasks.
type TaskList struct {
	Tasks         []*Task `json:"tasks"`
	NextPageToken string  `json:"nextPageToken"`
	PageSize      int     `json:"pageSize"`
	TotalSize     int     `json:"totalSize"`
}
